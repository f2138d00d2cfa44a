"""The entries of a node's `configurable` through which LangGraph's code finds its surroundings."""

from lgkit._langgraph import SAVER as SAVER
from lgkit._langgraph import TASK_ID as TASK_ID

RUNTIME = "__pregel_runtime"
"""The context, the store and the writer of the `custom` stream."""
SCRATCHPAD = "__pregel_scratchpad"
"""Numbers the task's questions and subgraph calls, and hands out an answer that has no id."""
ANSWERS = "__pregel_resume_map"
"""The answers by question id."""
RESUMING = "__pregel_resuming"
"""Whether a subgraph that finds a checkpoint goes on from it, and so ignores its input."""
REPLAY = "__pregel_replay_state"
"""Set in a run from an old checkpoint. A subgraph that remembers must then forget what followed."""
STREAM = "__pregel_stream"
"""Takes a subgraph's chunks. It is there only if someone streams with `subgraphs=True`."""
READ = "__pregel_read"
READ_STATE = "__pregel_read_state"
WRITE = "__pregel_send"
CALL = "__pregel_call"
"""Starts a `@task`."""
DURABILITY = "__pregel_durability"
CACHE = "__pregel_cache"

ANSWER_CHANNEL = "__resume__"
"""Where a task writes the answers that it has used."""

HOOK = "__pregel_lgkit_hook"
"""lgkit's own entry: the debugger, if it is running the graph."""
