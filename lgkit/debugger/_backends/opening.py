"""Choose the backend for what the user gave: a graph of either runtime, a saved file, or both.

LangGraph is imported only when the graph or its saver is LangGraph's.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from uuid import uuid4

from lgkit._text import preview
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.debugger._backends.base import Backend, is_langgraph
from lgkit.debugger._backends.native import NativeBackend
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.stored import LANGGRAPH_NOTE, thread_id_in
from lgkit.debugger._reload import Code


class Loaded(NamedTuple):
    """A file that has been read into a saver, and its graph or None.

    `Debugger.load` passes it to the constructor in place of the graph.
    """

    graph: Any
    saver: Any


def compiled(graph: Any) -> Any:
    """Return a graph of either runtime, compiled if it was a builder. Refuse anything else."""
    if hasattr(graph, "add_node") and hasattr(graph, "compile"):
        return graph.compile()
    if not (hasattr(graph, "_blueprint") or (is_langgraph(graph) and hasattr(graph, "builder"))):
        raise TypeError(
            f"Cannot debug {preview(graph)}. Give a StateGraph of lgkit or LangGraph, compiled or "
            "not."
        )
    return graph


def read_file(
    path: str | os.PathLike[str],
    graph: Any,
    thread_id: str | None,
    config: Mapping[str, Any] | None,
) -> tuple[Loaded, dict[str, Any]]:
    """Read a thread of a file into memory. Return it, and `config` with that thread's id."""
    from lgkit.checkpoint._archive import load_thread

    config = dict(config or {})
    wanted = thread_id_in(config) if thread_id is None else str(thread_id)
    saver, found = load_thread(path, wanted)
    config["configurable"] = {**(config.get("configurable") or {}), "thread_id": found}
    return Loaded(graph, saver), config


def _runtime_of(saver: Any, thread_id: str) -> str | None:
    """Return which runtime wrote a thread in one of lgkit's savers, which serve both."""
    if saver is None or is_langgraph(saver):
        return None
    runtime: str | None = saver._open(thread_id).runtime_of("")
    return runtime


def open_backend(
    graph: Any,
    file: Any,
    config: Mapping[str, Any],
    context: Any,
    *,
    reload: bool,
    announce: Callable[[str], None],
) -> Backend:
    """Return the backend for the thread that `config` names, or for a new one.

    It can read at once, and run once its `use` has been given the graph.

    Args:
        graph: A compiled graph, or None to browse `file`.
        file: The saver that a file was read into. With None, the thread is in the graph's own
            saver, or else in a new one in memory.
        config: The user's config, which every run gets.
        context: The user's context, likewise.
        reload: Whether to pick up redefined functions, if the backend can.
        announce: Takes a sentence whenever a node's code is swapped.
    """
    thread_id = thread_id_in(config) or str(uuid4())
    copied = file is not None and bool(file._read_note(thread_id, LANGGRAPH_NOTE))
    saver = file
    if copied and is_langgraph(graph):
        from lgkit.debugger._backends.langgraph_files import imported

        saver = imported(file, thread_id)
    elif file is None and not isinstance(graph.checkpointer, bool):
        saver = graph.checkpointer
    written_by = _runtime_of(saver, thread_id)
    if not (is_langgraph(saver) or (is_langgraph(graph) and written_by != "lgkit")):
        saver = InMemorySaver() if saver is None else saver
        code = Code(reload=reload and NativeBackend.can_reload, announce=announce)
        native, theirs = NativeReader(saver, thread_id), copied or written_by == "LangGraph"
        return NativeBackend(native, config, context, code, saver, made_by_langgraph=theirs)

    from langgraph.checkpoint.memory import InMemorySaver as LangGraphSaver

    from lgkit.debugger._backends.langgraph import LangGraphBackend
    from lgkit.debugger._backends.langgraph_reader import LangGraphReader

    reader = LangGraphReader(LangGraphSaver() if saver is None else saver, thread_id)
    code = Code(reload=reload and LangGraphBackend.can_reload, announce=announce)
    notes = InMemorySaver() if file is None else file
    return LangGraphBackend(reader, config, context, code, notes, made_by_langgraph=True)
