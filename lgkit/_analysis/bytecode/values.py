"""What a variable may hold, and what comes of indexing it, looping over it or taking an attribute.

A *value* is a set, and each *member* is one thing that the variable may be. Nothing here runs a
user's code: a property is UNKNOWN, and only plain lists, tuples, sets and dicts are looked into.
"""

import inspect
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeAlias

from lgkit._langgraph import as_own

Value: TypeAlias = frozenset[Any]
"""Its members are `Known`, `Built`, `Method`, `Closure`, or one of the marks below."""

UNKNOWN: Value = frozenset({"unknown"})
"""Anything at all."""
STATE: Value = frozenset({"state"})
"""The state that the action was called with."""
NOTHING: Value = frozenset()
"""No possibility, as of a variable that is not yet assigned."""

_MOST_ITEMS = 1000
COLLECTIONS = (list, tuple, set, frozenset)


class Known:
    """An object that exists already: a constant, a global or a captured variable.

    A class of LangGraph's, such as its `Command`, stands for lgkit's of the same name.
    """

    def __init__(self, thing: Any) -> None:
        self.thing = as_own(thing) if issubclass(type(thing), type) else thing

    def __hash__(self) -> int:
        return id(self.thing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and other.thing is self.thing


@dataclass(eq=False)
class Built:
    """A list, dict, `Send` or `Command` that one instruction makes. Lists have numbered parts."""

    kind: type
    parts: dict[Hashable, Value] = field(default_factory=dict)
    added: Value = NOTHING
    """What may be put in later, or under a key that is not known."""
    repeated: Value = NOTHING
    """What a comprehension puts in."""
    spreads_state: bool = False
    """It is `{**state, ...}`."""


@dataclass(frozen=True)
class Method:
    """A method of a list or a dict, such as `append` or `get`, that is yet to be called."""

    owner: Any
    name: str


@dataclass(frozen=True)
class Closure:
    """A function that is defined inside the one being read."""

    code: CodeType
    module: dict[str, Any] = field(compare=False)
    variables: dict[str, Value] = field(compare=False)


def known(thing: Any) -> Value:
    return frozenset({Known(thing)})


def union(values: Iterable[Value]) -> Value:
    return NOTHING.union(*values)


def text_of(value: Value) -> str | None:
    """Return the string that `value` is, if it can be nothing else."""
    thing = getattr(next(iter(value)), "thing", None) if len(value) == 1 else None
    return thing if isinstance(thing, str) else None


def is_collection(member: Any) -> bool:
    if isinstance(member, Built):
        return member.kind is list
    return isinstance(member, Known) and type(member.thing) in COLLECTIONS


def contents(member: Any, key: Value = UNKNOWN) -> Value:
    """Return what indexing `member` with `key` may give."""
    name = text_of(key)
    if isinstance(member, Built) and member.kind in (list, dict):
        parts = [member.parts[name]] if name in member.parts else member.parts.values()
        return union(parts) | member.added | member.repeated
    thing = getattr(member, "thing", None)
    if type(thing) is dict:
        thing = [thing[name]] if name in thing else list(thing.values())
    # An empty container outside the function is there to be filled later.
    if type(thing) in COLLECTIONS and thing and len(thing) <= _MOST_ITEMS:
        return union(map(known, thing))
    return UNKNOWN


def items(value: Value) -> Value:
    """Return what looping over `value` may give."""
    return union(contents(member) if is_collection(member) else UNKNOWN for member in value)


def attribute(member: Any, name: str) -> Value:
    """Return what `member.name` may give."""
    if isinstance(member, Built) or type(getattr(member, "thing", None)) is dict:
        return frozenset({Method(member, name)})
    if not isinstance(member, Known):
        return UNKNOWN
    owner = member.thing
    if isinstance(owner, Enum) and name in ("name", "value"):
        return known(getattr(owner, name))
    if isinstance(owner, type) and issubclass(owner, Enum) and name in owner.__members__:
        return known(owner[name])
    # A static look-up, because a property may do anything.
    found = inspect.getattr_static(owner, name, None)
    if isinstance(found, FunctionType) and name not in getattr(owner, "__dict__", ()):
        return known(MethodType(found, owner))
    if isinstance(found, staticmethod):
        return known(found.__func__)
    return UNKNOWN if found is None or inspect.isdatadescriptor(found) else known(found)
