"""Turn what a node or a router returns into writes and targets, and show writes to a reader.

A node may return a dict, a model, a `Command`, or a list of those. `interpret` reduces all of them
to one form: a list of (key, value) writes, and the targets of any `goto`. `routed` does the same
for a router's choice. Nothing here changes the state: `superstep.apply` does that later.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from lgkit._engine.actions import warn
from lgkit._engine.program import Program, Router
from lgkit._engine.schema import ROOT, has_fields
from lgkit._introspect import is_model
from lgkit._langgraph import own_class
from lgkit._text import listed, nearest, suggest
from lgkit.checkpoint._records import Sent
from lgkit.checkpoint._values import Stored
from lgkit.constants import END, INTERRUPT, START
from lgkit.errors import InvalidUpdateError, ParentCommand
from lgkit.types import Command, Overwrite, Send, TimeoutPolicy

Writes: TypeAlias = list[tuple[str, Any]]
"""(key, value) pairs. A value is wrapped in `Overwrite` if it is to bypass the key's reducer."""

StoredWrites: TypeAlias = tuple[tuple[str, Stored, bool], ...]
"""Frozen writes: (key, frozen value, whether it bypasses the reducer)."""

_CONTAINERS = (list, dict, set)


class Dispatch(NamedTuple):
    """A `Send` with its stored form, which is made as soon as it is returned."""

    node: str
    arg: Any
    timeout: TimeoutPolicy | None
    stored: Sent | None = None


Targets: TypeAlias = tuple[Any, ...]
"""Node names and `Dispatch`es."""


def only_names(targets: Targets) -> bool:
    for target in targets:  # noqa: SIM110 - a generator would cost more than the test
        if type(target) is not str:
            return False
    return True


def stored_targets(targets: Targets) -> Targets:
    """Return the targets as history keeps them."""
    if only_names(targets):
        return targets
    return tuple([t if type(t) is str else t.stored for t in targets])


def interpret(
    program: Program, node: str, result: Any, known: Collection[str]
) -> tuple[Writes, Targets, list[str]]:
    """Return the writes to `known` keys in a node's result, its `goto` targets, and unknown keys.

    Keys that are not `known` are dropped. The unknown ones are those that the whole graph lacks.
    """
    gotos: list[Any] = []
    pairs: Iterable[tuple[str, Any]]
    if type(result) is dict and not program.is_root:
        pairs = result.items()
    elif program.entrypoint:
        return program.writes_of(result), (), []
    elif result is None:
        pairs = ()
    elif isinstance(result, Command | Send) or (
        isinstance(result, list | tuple) and any(isinstance(r, Command | Send) for r in result)
    ):
        pairs = _commanded(program, node, result, gotos)
    else:
        pairs = _pairs(program, node, result)
    writes, unknown, keys = [], [], program.keys
    for key, value in pairs:
        if key not in known:
            if key != INTERRUPT and key not in program.blueprint.keys:
                unknown.append(key)
            continue
        if type(value) in own_class and isinstance(value, Overwrite):
            value = Overwrite(value.value)
        if keys[key].reducer is None:
            if type(value) is Overwrite:
                value = value.value
        else:
            if type(value) is dict:
                value = _overwrite_in(value)
            if give_ids := keys[key].give_ids:
                value = _messages(node, key, value, give_ids)
        writes.append((key, value))
    if not gotos:
        return writes, (), unknown
    source = f"Command(goto=...) of {node!r}"
    return writes, targets_of(program, source, gotos, by_command=True), unknown


def _overwrite_in(value: dict[Any, Any]) -> Any:
    """Return the `Overwrite` that a dict stands for, in either JSON form, or else the dict."""
    if len(value) == 1 and "__overwrite__" in value:
        return Overwrite(value["__overwrite__"])
    is_dump = len(value) == 2 and "value" in value and type(value.get("type")) is str
    return Overwrite(value["value"]) if is_dump and value["type"] == "__overwrite__" else value


def _messages(node: str, key: str, value: Any, give_ids: Callable[[Any], Any]) -> Any:
    try:
        if type(value) is Overwrite:
            return value if value.value is None else Overwrite(give_ids(value.value))
        return give_ids(value)
    except Exception as error:
        error.add_note(
            f"{writer(node)} wrote this to {key!r}, which takes messages: objects, strings, "
            "(role, text) pairs or dicts, alone or in a list."
        )
        raise


def writer(node: str) -> str:
    return "The input" if node == START else f"Node {node!r}"


def _commanded(program: Program, node: str, result: Any, gotos: list[Any]) -> Writes:
    """Return the updates in a result that holds commands, and add its targets to `gotos`."""
    items = result if isinstance(result, list | tuple) else [result]
    if upward := [i for i in items if isinstance(i, Command) and i.graph == Command.PARENT]:
        raise ParentCommand(*upward)
    pairs: Writes = []
    for item in items:
        if isinstance(item, Send):
            gotos.append(item)
        elif not isinstance(item, Command):
            pairs += _pairs(program, node, item)
        elif item.graph is not None:
            raise InvalidUpdateError(
                f"{writer(node)} returned Command(graph={item.graph!r}). "
                "Leave it out for this graph, or use Command.PARENT."
            )
        else:
            pairs += item.update if _is_pairs(item.update) else _pairs(program, node, item.update)
            goto = item.goto
            gotos += goto if isinstance(goto, list | tuple) else [] if goto is None else [goto]
    return pairs


def _is_pairs(update: Any) -> bool:
    return isinstance(update, list | tuple) and all(
        isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in update
    )


def _pairs(program: Program, node: str, update: Any) -> Iterable[tuple[str, Any]]:
    if update is None:
        return ()
    if program.is_root:
        return [(ROOT, update)]
    if isinstance(update, dict | Mapping):
        return update.items()
    kind = type(update)
    if is_model(kind):
        # A None that nobody set is only a default, and must not erase the state's value.
        given = ((name, getattr(update, name)) for name in kind.model_fields)
        pairs = [(k, v) for k, v in given if v is not None or k in update.model_fields_set]
    elif dataclasses.is_dataclass(kind):
        pairs = [(field.name, getattr(update, field.name)) for field in dataclasses.fields(kind)]
    elif has_fields(kind):
        pairs = [(key, getattr(update, key)) for key in program.keys if hasattr(update, key)]
    else:
        pairs = []
    if not (has_fields(kind) and any(key in program.keys for key in _field_names(kind))):
        raise _not_an_update(program, node, update)
    return pairs


def _field_names(kind: type) -> list[str]:
    return [name for base in kind.__mro__ for name in getattr(base, "__annotations__", ())]


def _not_an_update(program: Program, node: str, update: Any) -> InvalidUpdateError:
    from lgkit._text import preview

    remedy = f"Give a dict with some of the keys {listed(program.keys)}."
    if hasattr(update, "__await__"):
        remedy = "It is awaitable: define the node with `async def`, and await it there."
    elif chats := [name for name, key in program.keys.items() if key.holds_messages]:
        remedy += f" A message goes in as {{{chats[0]!r}: [message]}}."
    source = "as the input" if node == START else f"from node {node!r}"
    return InvalidUpdateError(
        f"Expected dict, got the {type(update).__name__} {preview(update)} {source}. {remedy}"
    )


def unknown_key_message(known: Collection[str], node: str, key: str) -> str:
    match = nearest(key, known)
    remedy = f"Did you mean {match!r}?" if match else "Add it to the state class to keep it."
    return f"{node} returned the key {key!r}, which the state lacks, so it was dropped. {remedy}"


def routed(program: Program, node: str, router: Router, chosen: Any) -> Targets:
    """Return the targets that a router's result stands for."""
    if type(chosen) is str:
        name = chosen if router.path_map is None else router.path_map.get(chosen, START)
        if name in program.nodes and name != START:
            return program.nodes[name].as_targets
    targets = []
    for each in chosen if isinstance(chosen, list | tuple) else [chosen]:
        targets.append(each if isinstance(each, Send) else _mapped(program, node, router, each))
    return targets_of(program, _router(node, router), targets)


def _router(node: str, router: Router) -> str:
    return f"The router {router.action.name} after {node!r}"


def _mapped(program: Program, node: str, router: Router, choice: Any) -> Any:
    if router.path_map is None:
        is_target = isinstance(choice, str) and (choice == END or choice in program.nodes)
        return choice if is_target or router.default is None else router.default
    try:
        return router.path_map[choice]
    except (KeyError, TypeError):
        if router.default is not None:
            return router.default
        raise KeyError(
            _Sentence(
                f"{_router(node, router)} returned {choice!r}, which its path map lacks. "
                f"{suggest(choice, router.path_map)} Return one of them, or pass default=... to "
                "add_conditional_edges."
            )
        ) from None


class _Sentence(str):
    """`KeyError` shows its argument's repr, which would quote and escape a message."""

    def __repr__(self) -> str:
        return str(self)


def targets_of(
    program: Program, source: str, chosen: Iterable[Any], *, by_command: bool = False
) -> Targets:
    """Check names and `Send`s. `END` is left out, and so is an unknown name, with a warning."""
    targets: list[Any] = []
    for choice in chosen:
        is_send = isinstance(choice, Send)
        name = choice.node if is_send else choice
        is_start = isinstance(name, str) and name == START
        if name is None or (is_start and not by_command):
            raise ValueError(
                f"{source} did not return a valid destination: {name!r}. "
                "Return a node's name or END on every path."
            )
        if isinstance(name, str) and name in program.nodes and not is_start:
            name = program.nodes[name].name  # A string enum becomes its plain value.
            targets.append(Dispatch(name, choice.arg, choice.timeout) if is_send else name)
        elif not isinstance(name, str) or name != END:
            names = [*program.blueprint.nodes, END]
            warn(
                f"{source} chose {name!r}, which is no node and is skipped. {suggest(name, names)}"
            )
        elif is_send:
            raise InvalidUpdateError(f"{source} returned Send(END, ...). Return END by itself.")
    return tuple(targets)


# Showing values and writes to the caller


def own(value: Any) -> Any:
    """Give a value its own top-level container, so that an edit in place does not cross over."""
    return value.copy() if type(value) in _CONTAINERS else value


def shown(values: Mapping[str, Any], keys: str | Iterable[str]) -> Any:
    """Return the state as a caller gets it: one key's value, or a dict of `keys`."""
    if isinstance(keys, str):
        return own(values.get(keys))
    return {key: own(values[key]) for key in keys if key in values}


def update_in(writes: Writes, keys: str | Sequence[str]) -> Any:
    """Return a task's writes as the `updates` stream shows them."""
    if isinstance(keys, str):
        values = [own(value) for key, value in writes if key == keys]
        return values[0] if len(values) == 1 else values or None
    visible = [(key, own(value)) for key, value in writes if key in keys]
    update = dict(visible)
    return update or None if len(update) == len(visible) else [{k: v} for k, v in visible]


def result_in(writes: Writes) -> Any:
    """Return a task's writes as `PregelTask.result` and the `tasks` stream show them."""
    by_key: dict[str, list[Any]] = {}
    for key, value in writes:
        by_key.setdefault(key, []).append(own(value))
    result = {key: v[0] if len(v) == 1 else {"$writes": v} for key, v in by_key.items()}
    return result.get(ROOT, result)
