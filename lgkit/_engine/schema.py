"""Read a state class: its keys, their reducers or channels, and their starting values.

The class may be a TypedDict, a dataclass or a Pydantic model. The engine itself always holds the
state as a plain dict of values. A `Schema` picks from that dict the keys that one node sees, and
builds the user's class from them.

An annotation of LangGraph's, such as its `add_messages` or one of its channels, is read as lgkit's
of the same name.
"""

import collections.abc
import dataclasses
import typing
from collections.abc import Callable, Mapping
from functools import partial
from types import UnionType
from typing import Annotated, Any, NamedTuple, Protocol

from lgkit._engine import channels
from lgkit._engine.messages import merges_messages, own_reducer, with_ids, with_ids_if_messages
from lgkit._introspect import defaults, is_model, none
from lgkit.managed._langgraph import loaded
from lgkit.managed.is_last_step import _IsLast, _Managed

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
    """Whether its reducer is known to merge messages, as `add_messages` does."""
    give_ids: Callable[[Any], Any] | None = None
    """Returns a write with an id on each of its messages, for a key whose messages need one."""
    channel: channels.BaseChannel | None = None
    """Works out its next value, if a reducer or the lack of one does not say all.

    `reducer` is then only what the channel does with a lone write, for those who ask of one.
    """
    refusal: str | None = None
    """Why lgkit cannot run it. Only building raises this, since the debugger reads any class."""

    @property
    def takes_several(self) -> bool:
        """Whether a superstep may write it more than once."""
        return self.channel._takes_several if self.channel else self.reducer is not None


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
        aliases: For a Pydantic model, (key, path) for each other place where an input may have it.
        optional: For a dataclass, the fields that allow None and have no default. They get None.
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
        self.aliases = _aliases(_class_of(declared))
        self.optional = _optional_fields(_class_of(declared), hints or {})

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
        return self.declared(**(self.optional | state if self.optional else state))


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


def _aliases(kind: Any) -> list[tuple[str, tuple[Any, ...]]]:
    found = []
    for name, field in kind.model_fields.items() if is_model(kind) else ():
        alias = field.validation_alias or field.alias
        for choice in getattr(alias, "choices", [alias] if alias else []):
            found.append((name, tuple(getattr(choice, "path", [choice]))))
    return found


def _optional_fields(kind: Any, hints: Mapping[str, Any]) -> dict[str, None]:
    return {
        field.name: None
        for field in (dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ())
        if field.init
        and field.default is field.default_factory is dataclasses.MISSING
        and _allows_none(hints.get(field.name))
    }


def _allows_none(hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _allows_none(arguments[0])
    if origin in (typing.Union, UnionType):
        return any(map(_allows_none, arguments))
    return hint is type(None)


def _key(name: str, hint: Any, default: Callable[[], Any] | None) -> Key:
    extras: list[Any] = []
    while True:
        origin = typing.get_origin(hint)
        if origin is Annotated:
            extras[:0] = hint.__metadata__
        elif getattr(origin, "_name", None) not in ("Required", "NotRequired", "ReadOnly"):
            break
        hint = typing.get_args(hint)[0]
    optional = typing.get_args(hint)[0] if origin in (typing.Union, UnionType) else None
    for extra in map(_class_of, (*extras, *getattr(optional, "__metadata__", ()))):
        if isinstance(extra, type) and (key := _managed_key(name, extra)):
            return key
    for extra in map(_class_of, extras):
        if channels.is_channel(extra if isinstance(extra, type) else type(extra)):
            return _channel_key(name, extra, hint, default)
    for extra in reversed(extras):
        if callable(extra):
            return _reducer_key(name, extra, hint, default)
    return Key()


def _managed_key(name: str, mark: type) -> Key | None:
    if _Managed in mark.__mro__:
        return Key(managed=mark.read)  # type: ignore[attr-defined]
    if loaded(*_Managed._base) not in mark.__mro__:
        return None
    for ours in (_Managed, _IsLast):
        if mark is ours.counterpart():
            return Key(managed=ours.read)
    return Key(
        refusal=f"The key {name!r} is annotated with the managed value {mark.__name__}, which "
        "lgkit cannot work out. It has RemainingSteps and IsLastStep. Pass other values in the "
        "run's context."
    )


def _reducer_key(name: str, reducer: Any, hint: Any, default: Callable[[], Any] | None) -> Key:
    reducer = own_reducer(reducer)
    _check_reducer(name, reducer)
    if merges_messages(reducer):
        return Key(reducer, _empty_of(hint), default, holds_messages=True, give_ids=with_ids)
    return Key(reducer, _empty_of(hint), default)


def _channel_key(name: str, given: Any, hint: Any, default: Callable[[], Any] | None) -> Key:
    """`given` is a channel or its class, of lgkit or of LangGraph."""
    cls = given if isinstance(given, type) else type(given)
    kind, problem = channels.kind_of(cls), f"The key {name!r} is annotated with"
    if kind is None:
        known = ", ".join(each.__name__ for each in channels.KINDS)
        return Key(
            refusal=f"{problem} the channel {cls.__name__}, which lgkit cannot run. Use a reducer, "
            f"as in Annotated[list, operator.add], or one of these as it is: {known}."
        )
    if given is cls and kind in (channels.BinaryOperatorAggregate, channels.DeltaChannel):
        arguments = "reducer" if kind is channels.DeltaChannel else "type, reducer"
        return Key(
            refusal=f"{problem} the class {cls.__name__}, which needs a reducer. "
            f"Write {cls.__name__}({arguments})."
        )
    if kind is channels.LastValue:
        return Key()
    if kind is channels.BinaryOperatorAggregate:
        return _reducer_key(name, given.operator, given.typ, default)
    if kind is channels.DeltaChannel:
        return _delta_key(name, given.reducer, hint, default)
    options = {} if given is cls else {option: getattr(given, option) for option in kind._options}
    channel = kind(hint, **options)
    return Key(partial(_one_write, channel) if kind is channels.Topic else None, channel=channel)


def _delta_key(name: str, reducer: Any, hint: Any, default: Callable[[], Any] | None) -> Key:
    _check_reducer(name, reducer)
    if (empty := _empty_of(hint)) is None:
        return Key(
            refusal=f"The key {name!r} has a DeltaChannel, which starts from an empty value of the "
            f"key's type, and {hint} has none. Annotate it with a type such as list or dict."
        )
    channel: channels.BaseChannel = channels.DeltaChannel(reducer, empty)
    # Each of these two packages has such a reducer for messages. LangGraph's takes text as well.
    package = (getattr(reducer, "__module__", None) or "").partition(".")[0]
    holds_messages = package in ("langgraph", "deepagents") and empty is list
    give_ids = with_ids if holds_messages and package == "langgraph" else with_ids_if_messages
    return Key(
        partial(_one_write, channel), empty, default, None, holds_messages, give_ids, channel
    )


def _one_write(channel: channels.BaseChannel, current: Any, write: Any) -> Any:
    value = channel._after(current, [write])
    return [] if value is channels.EMPTY else value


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
    """Add the keys of `schema`. A key that is declared twice must not behave in two ways."""
    for name, key in schema.keys.items():
        if key.refusal:
            raise TypeError(key.refusal)
        known = keys.get(name)
        if known and (key.reducer or key.channel) and not _alike(known, key):
            raise ValueError(
                f"The key {name!r} already exists with a different "
                f"{'channel' if key.channel or known.channel else 'reducer'} than "
                f"{getattr(schema.declared, '__name__', schema.declared)} gives it. "
                "Annotate it alike in every schema, or only in the state class."
            )
    for name, key in schema.keys.items():
        keys.setdefault(name, key)


def _alike(known: Key, key: Key) -> bool:
    if known.channel or key.channel:
        return known.channel == key.channel
    return known.reducer is not None and channels.same_reducer(known.reducer, key.reducer)
