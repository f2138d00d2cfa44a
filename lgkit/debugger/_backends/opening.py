"""Choose the backend for what the user gave: a graph of either runtime, a saved file, or both.

LangGraph is imported only when the graph or its saver is LangGraph's.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from uuid import uuid4

from lgkit._text import preview
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.constants import END
from lgkit.debugger._backends.base import Backend, is_langgraph
from lgkit.debugger._backends.native import NativeBackend
from lgkit.debugger._backends.native_reader import NativeReader
from lgkit.debugger._backends.stored import LANGGRAPH_NOTE, thread_id_in
from lgkit.debugger._reload import Code


class Loaded(NamedTuple):
    """A saver that a thread has been copied into, and the thread's graph or None.

    `Debugger.load` passes it to the constructor in place of the graph.
    """

    graph: Any
    saver: Any


class Fixed(NamedTuple):
    """A graph that many debuggers run as it is, and the dict in which they share its fingerprints.

    `lgkit.evaluate` passes it in place of the graph, to spare each run that work.
    """

    graph: Any
    known: dict[Any, Any]


class Empty(NamedTuple):
    """A graph whose debugger is to start with no input, and be sent the first one later."""

    graph: Any


def compiled(graph: Any) -> Any:
    """Return a graph of either runtime, compiled if it was a builder. Refuse anything else."""
    if hasattr(graph, "add_node") and hasattr(graph, "compile"):
        return graph.compile()
    # Of LangGraph's graphs without a builder, an entrypoint is known by where its result goes.
    is_theirs = hasattr(graph, "builder") or getattr(graph, "output_channels", None) == END
    if not (hasattr(graph, "_blueprint") or (is_langgraph(graph) and is_theirs)):
        raise TypeError(
            f"Cannot debug {preview(graph)}. Give a StateGraph of lgkit or LangGraph, compiled or "
            "not, or an entrypoint."
        )
    return graph


def read_file(
    place: Any,
    graph: Any,
    thread_id: str | None,
    config: Mapping[str, Any] | None,
) -> tuple[Loaded, dict[str, Any]]:
    """Copy a thread of a file or a saver. Return it, and `config` with that thread's id."""
    from lgkit.debugger._backends.sources import copy_of

    if not isinstance(config, Mapping | None):
        raise TypeError(f"A config is a dict, not {preview(config)}.")
    config, graph = dict(config or {}), None if graph is None else compiled(graph)
    wanted = thread_id_in(config) if thread_id is None else str(thread_id)
    saver, found = copy_of(place, wanted, graph)
    config["configurable"] = {**(config.get("configurable") or {}), "thread_id": found}
    return Loaded(graph, saver), config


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
        file: The saver that `load` made. With None, the thread is in the graph's own saver,
            or else in a new one in memory.
        config: The user's config, which every run gets.
        context: The user's context, likewise.
        reload: Whether to pick up redefined functions.
        announce: Takes a sentence whenever a node's code is swapped.
    """
    thread_id = thread_id_in(config) or str(uuid4())
    copied = file is not None and bool(file._read_note(thread_id, LANGGRAPH_NOTE))
    saver = file
    if copied and is_langgraph(graph):
        from lgkit._bridge.first_files import migrated

        saver = migrated(file._open(thread_id))
    elif file is None:
        saver = _saver_of(graph)
    reader, code = NativeReader(saver, thread_id), Code(reload=reload, announce=announce)
    reader.refresh()
    written_by = "LangGraph" if copied else saver._open(thread_id).runtime_of("")
    theirs = written_by == "LangGraph" if written_by else is_langgraph(graph)
    if not (theirs and is_langgraph(graph)):
        return NativeBackend(reader, config, context, code, made_by_langgraph=theirs)

    from lgkit.debugger._backends.langgraph import LangGraphBackend

    return LangGraphBackend(reader, config, context, code, made_by_langgraph=True)


def _saver_of(graph: Any) -> Any:
    """Return a saver of lgkit's for the graph's threads. All that it stores reaches the graph's."""
    saver = graph.checkpointer
    if saver is None or isinstance(saver, bool):
        return InMemorySaver()
    if not is_langgraph(saver):
        return saver
    from lgkit._bridge.mirror import MirrorSaver

    return MirrorSaver(saver, graph if is_langgraph(graph) else None)
