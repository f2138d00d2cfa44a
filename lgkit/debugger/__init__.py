"""A time-travel debugger with no display of its own. `lgkit.debug` adds the panel to it.

It runs a graph one superstep at a time, and keeps every checkpoint. As in git, the checkpoints form
a tree with named branches, and one cursor says where the user is.

Words:

- A *superstep*, or step, runs all the nodes that are due and then applies their writes together.
- A *checkpoint* is the stored state after a step, an edit or an input. A *thread* is all the
  checkpoints under one `thread_id`, and a *saver* stores threads.
- An *entry* is a checkpoint with its number in the tree. An *attempt* is an unfinished step.
- A *level* is a tree with its cursor: the root graph's, or that of a subgraph that was entered.
- A *move* is a call that changes the tree or the cursor, such as `step`, `fork` or `goto`.
- A *backend* runs graphs of one runtime, lgkit's or LangGraph's.
- A *note* is what the debugger stores beside a thread, such as a step's prints.
- A *span* is the record of one call, such as a model's. A branch's spans are its *trace*.
- A *fingerprint* is a hash of a node's code, which tells whether a recorded step is out of date.

Read `_debugger`, `_tree` and `_session`, and then `_moves/step` and `_moves/live_step`. There are
two boundaries: `_backends` below, to a runtime, and `_view` above, to a panel.
"""

from lgkit.debugger._breakpoints import Breakpoint
from lgkit.debugger._call import Call
from lgkit.debugger._debugger import Debugger
from lgkit.debugger._move import Move
from lgkit.debugger._why import Why

__all__ = ["Breakpoint", "Call", "Debugger", "Move", "Why"]
