"""One move at a time, whether it comes from a cell, a click or a coroutine.

A *move* is a call that changes the tree or the cursor, such as `step` or `fork`. It holds the
`MoveLock` from start to end, and its *turn* is what is known about it meanwhile. The *mover* is the
thread that makes it. Views take no lock. They hear through `Listeners` that something has happened,
and then read what they need.

What always holds:

- The lock is released however a move ends, also if it never starts, and also if it is stopped while
  the user's code never returns.
- A first kernel interrupt (Ctrl-C) never lands in the debugger's bookkeeping. It is raised in the
  user's code, or at the next wait, or when the move ends.
- A listener that raises harms neither the move nor the other listeners.

This package knows nothing of graphs, trees or checkpoints.
"""

from lgkit.debugger._concurrency.events import CHANGED, Event, Listeners
from lgkit.debugger._concurrency.exiting import before_exit
from lgkit.debugger._concurrency.lock import MoveLock, in_node_of, in_thread
from lgkit.debugger._concurrency.turn import PATIENCE, POLL, Turn

__all__ = [
    "CHANGED", "PATIENCE", "POLL", "Event", "Listeners", "MoveLock", "Turn", "before_exit",
    "in_node_of", "in_thread",
]  # fmt: skip
