"""The moves that add to the tree and run no node: a fork, an edit and a new input.

Each checks its arguments, has the backend store a checkpoint, and only then adds to the tree. So
one that fails leaves no branch behind. A fork with no change stores nothing: it is only a name.
The exception is one in a recorded subgraph, for which `inside` opens the calling step again.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf
from typing import Any
from uuid import uuid4

from lgkit._introspect import fields, is_message
from lgkit._text import preview, suggest
from lgkit.constants import END, START
from lgkit.debugger._backends.base import Backend
from lgkit.debugger._backends.reentry import detached
from lgkit.debugger._backends.stored import checkpoint_id_in
from lgkit.debugger._capture.findings import notice_dropped_input
from lgkit.debugger._capture.inheriting import awaiting_the_same, inherited
from lgkit.debugger._capture.watcher import StepWatcher
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._changes.paths import ABSENT, WHOLE, Keys, find, is_overwrite, missing, replaced
from lgkit.debugger._cursor import Cursor, GraphCursor, tip_of
from lgkit.debugger._log import Log
from lgkit.debugger._moves import inside
from lgkit.debugger._session import Session
from lgkit.debugger._shape import Shape
from lgkit.debugger._tree import Attempt, Branch, TreeNode


def checked_name(name: Any) -> str | None:
    """Return a branch's name without spaces around it, or raise if it is not text."""
    if name is None:
        return None
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"A branch's name is some text, not {preview(name)}.")
    return name.strip()


def fork(
    session: Session,
    level: GraphCursor,
    start: TreeNode,
    update: Any = None,
    name: str | None = None,
    as_node: str | None = None,
    *,
    context: Any = None,
    config: Any = None,
) -> None:
    """Start a branch at `start`, with `update` applied through the reducers, and move to it."""
    branch = level.tree.draft(start, checked_name(name))
    _refuse_to_drop_a_result(level, start)
    if all(each is None for each in (update, as_node, context, config)):
        if level.recorded:
            require_editable(session, level)
            inside.aim(session, tip_of(branch))
        session.record(level, branch)
        return
    backend, shape = require_editable(session, level)
    if shape.is_entrypoint and start.next and (update is not None or as_node is not None):
        if context is not None or config is not None:
            raise TypeError("Fork an entrypoint's context or config first, and then its input.")
        session.variant(level, start).require_whole()
        _start_entrypoint_anew(session, level, branch, update)
        return
    if as_node not in (None, START, END):
        level.require_node(as_node)
    update = checked_update(backend, shape, level.values(start), update)
    earlier = session.variant(level, start)
    variant = backend.variants.changed(earlier, backend.graph, context, config)
    session.before_storing(branch)
    made: list[str] = []
    original = start
    if level.namespace:
        original = start.stored_as(detached(session.reader, branch, start.id))

    def store(_: StepWatcher) -> None:
        made.append(
            backend.edit(branch, level.namespace, shape, original, update, as_node, variant)
        )

    # The routers are asked again, so the replies that they had are theirs once more.
    after = session.root.cursor.entry if level.namespace else start.router.previous
    try:
        log = _observed(session, "edit", after, store).log
    except Exception as error:
        error.add_note(
            f"Nothing was forked at #{start.number}. An edit goes through the reducers, and the "
            "routers are asked again."
        )
        raise
    backend.variants.keep(variant)
    stored = inside.aim(session, tip_of(branch), made[0]) if level.namespace else made[0]
    due = session.reader.checkpoint(level.namespace, stored).next
    edited = tuple(map(str, update)) if isinstance(update, Mapping) else ()
    changed = (f for f, v in variant.changes.items() if earlier.changes.get(f, ABSENT) is not v)
    edited += tuple(map(".".join, changed))
    code = _start_code(session, level, shape) if start.router.kind == "input" else {}
    entry = TreeNode(stored, "edit", due, edited=edited, as_node=as_node, log=log, code=code)
    waiting = level.cursor.attempt if level.cursor.entry is start else None
    session.record(level, branch, entry)
    if waiting and update is None and not (as_node or level.namespace):
        _keep_what_has_acted(session, branch, waiting)


def _keep_what_has_acted(session: Session, branch: Branch, waiting: Attempt) -> None:
    """A step that waits is run again under the new settings, but for the tools that it finished."""
    log = Log(
        spans=[(at, s) for at, s in inherited(waiting.log).spans if s.is_awaited and s.is_left]
    )
    if waiting.questions:
        log.spans.extend(awaiting_the_same(replace(waiting.log, paused_at=inf), ["tool"]).spans)
    if log.spans:
        attempt = Attempt(
            branch.tip.id, session.reader.checkpoint("", branch.tip.id).tasks, log=log
        )
        branch.tip.mark_used()
        branch.set_attempt(attempt)
        session.notes.write_attempt(attempt)


def _refuse_to_drop_a_result(level: GraphCursor, start: TreeNode) -> None:
    """A fork starts its step afresh, so the call that was to be given a result would be made."""
    begun = level.cursor.attempt if level.cursor.entry is start else None
    for _, span in begun.log.spans if begun else ():
        if span.is_awaited and span.source == "fork":
            raise ValueError(
                f"This branch is to give {span.name!r} a result, and a fork from here would call "
                "it instead. Take that step() first, or goto() another branch."
            )


def _start_entrypoint_anew(
    session: Session, level: GraphCursor, branch: Branch, input: Any
) -> None:
    """An entrypoint has no state until it returns, so an update before that is its new input."""
    if level.namespace:
        raise ValueError(
            f"The entrypoint {branch.tip.next[0]!r} has no state to edit until it returns. Edit "
            "its result after a step(), or step_out() and edit what its caller gives it."
        )
    _apply_input(session, level, branch, branch.tip, input)


def _start_code(session: Session, level: GraphCursor, shape: Shape) -> dict[str, str]:
    """Return the fingerprint of the edges from START, for an entry at which they were asked."""
    return {START: session.code.fingerprint(shape, (*level.breadcrumb, START))}


def _observed(
    session: Session, author: str, after: TreeNode | None, work: Callable[[StepWatcher], None]
) -> StepWatcher:
    """Call `work` under a watcher, and log what it does under the name `author`.

    An edit or an input asks routers, which may print or call a model as nodes do.
    """
    watcher, address = session.new_watcher(Log(), after), ((author, uuid4().hex[:12]),)
    try:
        watcher.launch(lambda: work(watcher), lambda: address, inline=True)
        watcher.wait()
    finally:
        watcher.abandon()
    if watcher.error is not None:
        raise watcher.error
    return watcher


def require_editable(session: Session, level: GraphCursor) -> tuple[Backend, Shape]:
    """Return the backend and the level's shape, or raise if the level cannot be changed."""
    backend = session.require_graph()
    if level.shape is None:
        raise RuntimeError(
            f"The graph that {level.breadcrumb[-1]!r} calls is only known once that node runs, so "
            "these steps can only be browsed. Call step_out(), fork before the step that called "
            "it, and step_into() there."
        )
    return backend, level.shape


def checked_update(backend: Backend, shape: Shape, state: Any, update: Any) -> Any:
    """Return a copy of `update` in the form that the backend takes.

    Raise for what a runtime would drop in silence, or would store and then fail on at the next
    step.
    """
    if update is None or shape.keys is None:
        return _own_overwrite(backend, update)
    named = fields(update)
    if named is None or type(update).__name__ in ("Command", "Overwrite"):
        raise TypeError(f"An update is a dict of state keys, not {preview(update)}.")
    for key in named:
        if key not in shape.keys:
            raise ValueError(f"The state has no key {key!r}. {suggest(key, shape.keys)}")
    update = {key: _own_overwrite(backend, copied(value)) for key, value in named.items()}
    if hasattr(shape.schema, "model_validate"):
        stored = {
            key: value.value if isinstance(value, backend.types.Overwrite) else value
            for key, value in update.items()
            if isinstance(value, backend.types.Overwrite) or not shape.reducers[key]
        }
        known = {k: v for k, v in (state | stored).items() if k in shape.schema.model_fields}
        shape.schema.model_validate(copied(known), by_name=True)
    # A key's first value passes through no reducer, and LangGraph would store the wrapper itself.
    return {
        key: value.value
        if isinstance(value, backend.types.Overwrite) and not (shape.reducers[key] and key in state)
        else value
        for key, value in update.items()
    }


def _own_overwrite(backend: Backend, value: Any) -> Any:
    """Return either runtime's `Overwrite` as the backend's own, and other values as they are."""
    return backend.types.Overwrite(value.value) if is_overwrite(value) else value


def edit(
    session: Session, level: GraphCursor, start: TreeNode, keys: Keys, value: Any, name: str | None
) -> None:
    """Fork with the path `keys` set to `value`, by overwriting the whole of its state key."""
    backend, shape = require_editable(session, level)
    if shape.is_entrypoint and start.next and keys:
        raise ValueError(
            f"The entrypoint {start.next[0]!r} has no state to edit until it returns. To run it on "
            f"another input, call fork({start.number}, input)."
        )
    state = level.state(start)
    if shape.keys is not None and keys and keys[0] not in shape.keys:
        raise missing(dict.fromkeys(shape.keys), keys[:1])
    if len(keys) == 1 and shape.keys is not None and shape.holds_messages(keys[0]):
        value = _messages(value if isinstance(value, list) else [value])
    edited = replaced(state, keys, _like(find(state, keys), value))
    if shape.keys is None:
        update = backend.types.Overwrite(edited) if shape.reducers[WHOLE] else edited
    elif not isinstance(edited, Mapping):
        raise ValueError(f"The whole state is a dict of its keys, not {preview(edited)}.")
    else:
        update = {key: backend.types.Overwrite(edited[key]) for key in keys[:1] or edited}
    fork(session, level, start, update, name)


def _like(old: Any, new: Any) -> Any:
    """Return `new`, as messages if `old` was. Text, pairs and dicts do, as for `add_messages`."""
    if is_message(old) and isinstance(new, str):
        return old.model_copy(update={"content": new})
    if is_message(old) and not is_message(new):
        return _messages([new])[0].model_copy(update={"id": old.id})
    if isinstance(old, list) and isinstance(new, list) and old and all(map(is_message, old)):
        return _messages(new)
    return new


def _messages(given: list[Any]) -> list[Any]:
    from langchain_core.messages import convert_to_messages

    try:
        return list(convert_to_messages(given))
    except NotImplementedError as error:
        raise ValueError(f"{preview(given)} cannot stand for messages.") from error


def send(session: Session, cursor: Cursor | None, input: Any) -> None:
    """Apply an input at the cursor, or to an empty thread."""
    session.require_graph()
    if input is None or type(input).__name__ == "Command":
        raise TypeError(
            f"An input is the state to start from, not {preview(input)}. "
            "To answer a question call resume(value), and to edit the state fork(update=...)."
        )
    start = cursor.entry if cursor else None
    if start:
        session.variant(session.root, start).require_whole()
    at_tip = cursor is not None and cursor.following is None
    branch = cursor.branch if cursor and at_tip else session.root.tree.draft(start, None)
    due = cursor.next if cursor and at_tip else ()
    _apply_input(session, session.root, branch, start, input)
    if due:
        session.remark(f"The new input takes the place of {', '.join(dict.fromkeys(due))}.")


def _apply_input(
    session: Session, root: GraphCursor, branch: Branch, start: TreeNode | None, input: Any
) -> None:
    backend = session.backend
    session.before_storing(branch)
    watcher = _observed(
        session, "input", start, lambda watcher: backend.enter(watcher, branch, start, input)
    )
    made = watcher.checkpoints[-1]
    entry = TreeNode(
        checkpoint_id_in(made["config"]) or "",
        "input",
        tuple(made["next"]),
        log=watcher.log,
        code=_start_code(session, root, backend.shape),
    )
    notice_dropped_input(backend.shape, entry, input)
    session.keep_shape()
    session.record(root, branch, entry)
