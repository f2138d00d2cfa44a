"""Bring the many accepted forms of the builder's arguments into one."""

import types
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Union, get_args, get_origin

from lgkit._engine.actions import annotations_of, name_of, warn
from lgkit._engine.blueprint import Join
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
    if given == "*":
        return "*"
    return [plain(name) for name in ([given] if isinstance(given, str) else given or ())]


def edge(start: Any, end: Any) -> tuple[str, str] | Join:
    if isinstance(end, list | tuple):
        raise ValueError(f"An edge has one end, not {end!r}. Call add_edge once for each target.")
    if isinstance(start, list | tuple | set):
        return Join(tuple(dict.fromkeys(map(plain, start))), plain(end))
    return plain(start), plain(end)


def retries(given: RetryPolicy | Sequence[RetryPolicy] | None) -> tuple[RetryPolicy, ...]:
    return (given,) if isinstance(given, RetryPolicy) else tuple(given or ())


class _OpenMap(dict[Hashable, Any]):
    """Names the usual targets, and lets a router choose any other."""

    def __missing__(self, choice: Hashable) -> Any:
        return choice


def path_map(given: Any, router: Any, *, has_default: bool) -> dict[Hashable, str] | None:
    if given and isinstance(given, Mapping):
        return {value: plain(name) for value, name in given.items()}
    if not given or isinstance(given, list):
        listed = given or _literals(annotations_of(router)[1])
        return {name: plain(name) for name in listed} or None
    # LangGraph ignores a tuple, a set or a lone name, so programs route to what these lack.
    kind = dict if has_default else _OpenMap
    return kind({name: plain(name) for name in ([given] if isinstance(given, str) else given)})


def destinations(given: Any, action: Any) -> dict[str, str | None] | None:
    if isinstance(given, Mapping):
        return {plain(name): label for name, label in given.items()}
    if given is None:
        returned = annotations_of(action)[1]
        options = (
            get_args(returned) if get_origin(returned) in (Union, types.UnionType) else [returned]
        )
        commands = [option for option in options if get_origin(option) is Command]
        given = [name for command in commands for name in _literals(get_args(command)[0])]
    return dict.fromkeys(names(given)) or None


def _literals(hint: Any) -> list[Any]:
    return list(get_args(hint)) if get_origin(hint) is Literal else []
