"""Read a state class: its keys, their reducers and their starting values.

The class may be a TypedDict, a dataclass or a Pydantic model. The engine itself always holds the
state as a plain dict of values. A `Schema` picks from that dict the keys that one node sees, and
builds the user's class from them.
"""

import collections.abc
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Protocol

from lgkit._engine.messages import merges_messages
from lgkit._introspect import defaults, is_model, none
from lgkit.managed.is_last_step import _Managed

ROOT = "__root__"
"""The one key of a state that is a single value, such as `StateGraph(dict)`."""

_CONCRETE: dict[Any, type] = {
    collections.abc.Sequence: list,
    collections.abc.MutableSequence: list,
    collections.abc.Set: set,
    collections.abc.MutableSet: set,
    collections.abc.Mapping: dict,
    collections.abc.MutableMapping: dict,
}


class Key(NamedTuple):
    """How one key of the state behaves."""

    reducer: Callable[[Any, Any], Any] | None = None
    """Combines the current value with a write. None if a write replaces the value."""
    empty: Callable[[], Any] | None = None
    """Makes the value that the reducer starts from, if the type has one."""
    default: Callable[[], Any] | None = None
    """Makes the declared default of a reducer field, which replaces `empty`."""
    managed: Callable[[int], Any] | None = None
    """For a key such as `RemainingSteps`, which is never stored: works out its value."""
    holds_messages: bool = False
    """Whether its reducer is `add_messages`."""


class Clock(Protocol):
    """Knows how many supersteps the recursion limit still allows."""

    @property
    def remaining_steps(self) -> int: ...


class Schema:
    """The keys that a node, an input or an output sees.

    Attributes:
        declared: The user's class.
        is_root: Whether it has no fields, so that the whole state is one value.
        is_dict: Whether the state is passed as a dict, and not as an instance.
        keys: Its keys by name.
        stored: The names of those that hold a value.
    """

    def __init__(self, declared: Any) -> None:
        self.declared = declared
        hints = _field_hints(declared)
        self.is_root = hints is None
        # A default of None would give a reducer nothing to add to.
        starts = {name: make for name, make in defaults(declared).items() if make is not none}
        self.keys = {
            name: _key(name, hint, starts.get(name))
            for name, hint in ({ROOT: declared} if hints is None else hints).items()
        }
        self.stored = tuple(name for name, key in self.keys.items() if not key.managed)
        self._managed = [(name, key.managed) for name, key in self.keys.items() if key.managed]
        self.is_dict = hints is not None and issubclass(_class_of(declared), dict)

    def read(self, values: Mapping[str, Any], clock: Clock) -> Any:
        """Return what a node with this schema is called with, when the state is `values`."""
        if self.is_root:
            return values.get(ROOT)
        state = {}
        for name in self.stored:  # On Python 3.11, half the cost of a comprehension.
            if name in values:
                state[name] = values[name]
        if self._managed:
            for name, managed in self._managed:
                state[name] = managed(clock.remaining_steps)
        return state if self.is_dict else self.build(state)

    def build(self, state: dict[str, Any]) -> Any:
        if self.is_dict or self.is_root:
            return state
        if is_model(self.declared):
            return self.declared.model_validate(state, by_name=True)
        return self.declared(**state)


def has_fields(declared: Any) -> bool:
    """Tell a state class from a type such as `dict`, `str` or a message."""
    kind = _class_of(declared)
    is_a_graph = hasattr(kind, "get_graph")  # A common slip for the state's own class.
    return (
        isinstance(kind, type)
        and not is_a_graph
        and any(getattr(base, "__annotations__", None) for base in kind.__mro__[:-1])
    )


def _class_of(declared: Any) -> Any:
    return typing.get_origin(declared) or declared


def _field_hints(declared: Any) -> dict[str, Any] | None:
    kind = _class_of(declared)
    is_typed_dict = hasattr(kind, "__required_keys__")  # Also one with no keys yet.
    if typing.get_origin(declared) is Annotated or not (is_typed_dict or has_fields(declared)):
        return None
    if is_model(kind):
        return {
            name: Annotated[(field.annotation, *field.metadata)]
            if field.metadata
            else field.annotation
            for name, field in kind.model_fields.items()
        }
    try:
        hints = typing.get_type_hints(kind, include_extras=True)
    except NameError as error:
        error.add_note(
            f"The state class {kind.__name__} has an annotation that cannot be looked up. "
            "Import or define that name at the top level of the class's module."
        )
        raise
    return {name: hint for name, hint in hints.items() if _class_of(hint) is not typing.ClassVar}


def _key(name: str, hint: Any, default: Callable[[], Any] | None) -> Key:
    extras: list[Any] = []
    while True:
        origin = typing.get_origin(hint)
        if origin is Annotated:
            extras[:0] = hint.__metadata__
        elif getattr(origin, "_name", None) not in ("Required", "NotRequired", "ReadOnly"):
            break
        hint = typing.get_args(hint)[0]
    for extra in reversed(extras):
        if isinstance(extra, type) and issubclass(extra, _Managed):
            return Key(managed=extra.read)
        if callable(extra):
            _check_reducer(name, extra)
            return Key(extra, _empty_of(hint), default, holds_messages=merges_messages(extra))
    return Key()


def _check_reducer(name: str, reducer: Callable[..., Any]) -> None:
    import inspect

    try:
        inspect.signature(reducer).bind(None, None)
    except ValueError:  # Built-ins such as `max` have no signature to check.
        return
    except TypeError:
        raise ValueError(
            f"Invalid reducer signature for the key {name!r}: {reducer!r} must take two "
            "arguments, the current value and the update, and return the new value."
        ) from None


def _empty_of(hint: Any) -> Callable[[], Any] | None:
    kind = _CONCRETE.get(_class_of(hint), _class_of(hint))
    try:
        kind()
    except Exception:
        return None
    return kind


def merge_keys(keys: dict[str, Key], schema: Schema) -> None:
    """Add the keys of `schema`. A key that is declared twice must not have two reducers."""
    for name, key in schema.keys.items():
        known = keys.get(name)
        if known and key.reducer and not _same_reducer(known.reducer, key.reducer):
            raise ValueError(
                f"The key {name!r} already exists with a different reducer than "
                f"{getattr(schema.declared, '__name__', schema.declared)} gives it. "
                "Annotate it alike in every schema, or only in the state class."
            )
    for name, key in schema.keys.items():
        keys.setdefault(name, key)


def _same_reducer(one: Any, other: Any) -> bool:
    if one is None:
        return False
    names = [getattr(reducer, "__name__", None) for reducer in (one, other)]
    return one == other or "<lambda>" in names or names[0] == names[1]
