"""Save a tree to a file, and find the thread to open in a file or a saver."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from lgkit._text import suggest
from lgkit.debugger._session import Session, thread_id_in


class Loaded(NamedTuple):
    """Takes the place of the graph when a debugger opens a file."""

    graph: Any
    saver: Any


def save(session: Session, path: str | os.PathLike[str]) -> None:
    from lgkit.checkpoint._archive import save_thread

    session.notes.write_branches(session.root.tree)
    session.write_shape()
    session.notes.write_cursor(session.root.cursor)
    try:
        session.turns.last.interruptibly(
            lambda: save_thread(_as_own_saver(session), session.reader.thread_id, path)
        )
    finally:
        session.notes.write_cursor(None)


def _as_own_saver(session: Session) -> Any:
    reader: Any = session.reader
    if session.native:
        return reader.saver
    from lgkit.debugger._backends.langgraph_files import exported

    return exported(reader, session.notes.saver._read_notes(reader.thread_id))


def load(
    path: str | os.PathLike[str],
    graph: Any,
    thread_id: str | None,
    config: Mapping[str, Any] | None,
) -> tuple[Loaded, dict[str, Any]]:
    from lgkit.checkpoint._archive import load_thread

    config = dict(config or {})
    wanted = thread_id_in(config) if thread_id is None else str(thread_id)
    saver, found = load_thread(path, wanted)
    config["configurable"] = {**(config.get("configurable") or {}), "thread_id": found}
    return Loaded(graph, saver), config


def nothing_to_open(session: Session, thread_id: str | None) -> str:
    if thread_id is None:
        return (
            "There is nothing to debug. Give an input, as in lgkit.debug(graph, {...}), or a "
            "config with the thread_id of a stored thread."
        )
    threads = session.reader.saver.list_threads() if session.native else []
    hint = f" {suggest(thread_id, threads)}" if threads else ""
    return f"The graph's checkpointer has no thread {thread_id!r}. Give an input to start it.{hint}"
