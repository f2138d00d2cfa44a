"""All that lgkit knows of LangGraph's insides.

This package is imported only once the user's program has imported LangGraph. Importing it fails
with a clear error if the installed LangGraph is one that it does not fit.

It relies on these private names of LangGraph:

- In `langgraph.checkpoint.serde.types`, where they exist: `_DeltaSnapshot`, `_Transcript`,
  `_TranscriptEntry`, `_TranscriptRef` and `_TranscriptWrite`.
- `JsonPlusSerializer._unpack_ext_hook`, and the codes and layouts of that serializer's extensions.
- The table `checkpoints` of `SqliteSaver`, and its attribute `jsonplus_serde` in older versions.
- The channels `__start__`, `__root__`, `__pregel_tasks`, `__error__`, `__error_source_node__`,
  `__interrupt__`, `branch:to:<node>` and `join:<node>+<node>:<node>`, and the form in which the
  last two are saved.
- The task paths `~__pregel_pull, <node>` and `~__pregel_push, <position>`.
- The entries of a node's config in `keys.py`, and the form of `partial` that one of them has.
- `coerce_to_runnable`, the fields of `RunnableCallable`, and that a `ToolNode` keeps what it knows
  of its tools in dicts by their names.
- `PregelScratchpad`, and the order in which `interrupt` uses it.
- `StreamProtocol`, `StreamMessagesHandler._emit`, and `_tool_call_writer` where it exists.
- For the debugger: `ensure_config`, `MISSING`, a node's `bound`, `writers`, `mapper` and `node`,
  and the `_route` and `_aroute` of a router.
- `ReplayState._is_first_visit`, where it exists.
- `Command._update_as_tuples`, and the mark `_langgraph_invalid_resume` on an error.
"""

from lgkit._bridge.versions import require_fitting_versions

require_fitting_versions()
