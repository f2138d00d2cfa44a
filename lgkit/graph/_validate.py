"""Read the builder's arguments, and refuse a graph that cannot run.

The builder accepts most things in several forms: a name or a list of names, a dict or a return
annotation. The first functions here turn each into the one form that a `Blueprint` holds. The last
three, from `check_name` on, raise a `ValueError` that says what is wrong and how to mend it.

Mistakes that do not keep a graph from running, such as an unreachable node, are found by
`lgkit._analysis.checks`.
"""

import types
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Union, get_args, get_origin

from lgkit._engine.actions import Action, annotations_of, name_of, warn
from lgkit._engine.policies import cannot_time
from lgkit._engine.program import Blueprint, Join, NodeSpec
from lgkit._langgraph import as_own
from lgkit._text import suggest
from lgkit.constants import END, START
from lgkit.types import Command, RetryPolicy


def renamed(given: Mapping[str, Any], **new_names: str) -> dict[str, Any]:
    """Accept the keywords that older tutorials use, under their present names."""
    for old in given:
        if old not in new_names:
            warn(f"The keyword argument {old!r} is unknown and has no effect. Check its spelling.")
            continue
        message = f"`{old}` is deprecated. Use `{new_names[old]}` instead."
        warnings.warn(message, DeprecationWarning, stacklevel=3)
    return {new_names[old]: value for old, value in given.items() if old in new_names}


def plain(name: Any) -> str:
    """Return a node's name as an exact `str`, also when it is a member of a string enum."""
    if not isinstance(name, str):
        hint = f" Did you mean {name_of(name)!r}?" if callable(name) else ""
        raise ValueError(f"A node is named by a string, not by a {type(name).__name__}.{hint}")
    return str.__str__(name)


def names(given: Sequence[str] | str | None) -> list[str] | str:
    """Return one name or several as a list. "*", which means every node, stays as it is."""
    if given == "*":
        return "*"
    return [plain(name) for name in ([given] if isinstance(given, str) else given or ())]


def edge(start: Any, end: Any) -> tuple[str, str] | Join:
    """Return a `(source, target)` pair, or a `Join` if `start` holds several nodes."""
    if isinstance(end, list | tuple):
        raise ValueError(f"An edge has one end, not {end!r}. Call add_edge once for each target.")
    if isinstance(start, list | tuple | set):
        return Join(tuple(dict.fromkeys(map(plain, start))), plain(end))
    return plain(start), plain(end)


def retries(given: RetryPolicy | Sequence[RetryPolicy] | None) -> tuple[RetryPolicy, ...]:
    return (given,) if isinstance(given, RetryPolicy) else tuple(given or ())


class _OpenMap(dict[Hashable, Any]):
    """A path map that lists the usual targets, and lets a router choose any other by its name."""

    def __missing__(self, choice: Hashable) -> Any:
        return choice


def path_map(given: Any, router: Any, *, has_default: bool) -> dict[Hashable, str] | None:
    """Return a dict from a router's results to node names, or None if nothing lists them."""
    if given and isinstance(given, Mapping):
        return {value: plain(name) for value, name in given.items()}
    if not given or isinstance(given, list):
        listed = given or _literals(annotations_of(router)[1])
        return {name: plain(name) for name in listed} or None
    # LangGraph ignores a path map that is a tuple, a set or one name, so a program written for it
    # may route to a node that is not listed. That must keep working.
    kind = dict if has_default else _OpenMap
    return kind({name: plain(name) for name in ([given] if isinstance(given, str) else given)})


def destinations(given: Any, action: Any) -> dict[str, str | None] | None:
    """Return the declared targets of a node's `Command`s with their labels, or None."""
    if isinstance(given, Mapping):
        return {plain(name): label for name, label in given.items()}
    if given is None:
        returned = annotations_of(action)[1]
        options = (
            get_args(returned) if get_origin(returned) in (Union, types.UnionType) else [returned]
        )
        commands = [option for option in options if as_own(get_origin(option)) is Command]
        given = [name for command in commands for name in _literals(get_args(command)[0])]
    return dict.fromkeys(names(given)) or None


def _literals(hint: Any) -> list[Any]:
    return list(get_args(hint)) if get_origin(hint) is Literal else []


def check_name(name: str) -> None:
    """Refuse a name that a node cannot have."""
    if name in (START, END):
        raise ValueError(f"Node {name!r} is reserved. Choose another name.")
    for character in "|:":
        if character in name:
            raise ValueError(
                f"{character!r} is a reserved character and is not allowed in the node name "
                f"{name!r}: it separates the levels of nested graphs. Use '_' or a space."
            )


def check_timeout(spec: NodeSpec) -> None:
    """Refuse a timeout on a sync node, since its thread could not be stopped."""
    if spec.timeout and Action(spec.action).coroutine is None:
        raise ValueError(cannot_time(spec.name))


def validate(blueprint: Blueprint, breakpoints: Iterable[str]) -> None:
    """Refuse a graph that has no edge from START, or that names a node which it lacks."""
    nodes = blueprint.nodes

    def require(name: str, role: str, also: str | None) -> None:
        if name not in nodes and name != also:
            if also and str(name).strip("_ ").casefold() == also.strip("_"):
                raise ValueError(
                    f"{role} unknown node {name!r}. Write the constant "
                    f"{also.strip('_').upper()}, without quotes; it comes from lgkit.graph."
                )
            choices = [*nodes, also] if also else list(nodes)
            raise ValueError(
                f"{role} unknown node {name!r}. {suggest(name, choices)} "
                "Correct the name, or add the node with add_node."
            )

    edges = [*blueprint.edges, *((s, j.target) for j in blueprint.joins for s in j.sources)]
    for source, target in edges:
        require(source, f"Found edge to {target!r} starting at", START)
        require(target, f"Found edge from {source!r} ending at", END)
    for router in blueprint.routers:
        require(router.source, f"Found edge with the router {router.name} starting at", START)
        targets = [*(router.path_map or {}).values(), *filter(None, [router.default])]
        for target in targets:
            require(target, f"The router {router.name} after {router.source!r} leads to", END)
    for name, spec in nodes.items():
        for target in spec.destinations or ():
            require(target, f"Found edge from {name!r}, among its destinations, ending at", END)
    for name in breakpoints:
        require(name, "Interrupt node not found: a breakpoint is set on", None)
    if START not in {source for source, _ in edges} | {r.source for r in blueprint.routers}:
        raise ValueError(
            "Graph must have an entrypoint: add at least one edge from START, as in "
            f"add_edge(START, {next(iter(nodes), 'first_node')!r})."
        )
