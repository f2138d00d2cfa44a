"""Channels: annotations that say how a state key takes its writes, and how long a value lasts.

A channel here holds no value. It only describes a key, so one object serves any number of graphs
and runs. `schema.py` reads it from the state class, and `superstep.py` asks it for the key's next
value. `lgkit.channels` is where programs import these classes.

A state class may also be handed to a graph of LangGraph, as `create_agent` does. There a channel
passes for LangGraph's class of the same name, and leaves the work to an object of that class.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from typing_extensions import TypeVar

from lgkit.managed._langgraph import PassesForLangGraphs, loaded
from lgkit.types import Overwrite

Value = TypeVar("Value", default=Any)
Update = TypeVar("Update", default=Any)
Checkpoint = TypeVar("Checkpoint", default=Any)

EMPTY: Any = object()
"""Stands for the value of a key that has none, and so is left out of the state."""

_BEHAVIOUR = frozenset(
    {
        *("__init__", "update", "get", "is_available", "consume", "finish"),
        *("copy", "checkpoint", "from_checkpoint", "replay_writes"),
    }
)
"""The methods through which a subclass can change what a channel does in LangGraph."""


class BaseChannel(Generic[Value, Update, Checkpoint], metaclass=PassesForLangGraphs):
    """The base of the channels, for type annotations. A channel of your own is refused.

    Args:
        typ: The type of the key's value.
        key: Not used. A channel takes the name of the key that it annotates.
    """

    _base = "channels.base", "BaseChannel"
    _options: ClassVar[tuple[str, ...]] = ()
    """The attributes, beside `typ`, that the constructor takes under the same names."""
    _is_stored = True
    """Whether checkpoints hold the value."""
    _lasts = True
    """Whether the value outlives a superstep that does not write it."""
    _takes_several = True
    """Whether a superstep may write it more than once."""

    def __init__(self, typ: Any, key: str = "") -> None:
        self.typ = typ
        self._key = key

    def _after(self, current: Any, writes: Sequence[Any]) -> Any:
        """Return the value after one superstep's `writes`. Either value may be `EMPTY`."""
        return _unwrapped(writes[-1])

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("typ", *self._options)}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({arguments})"

    def __eq__(self, other: object) -> bool:
        kind = kind_of(type(other))
        if kind is None or kind is not kind_of(type(self)):
            return self is other
        pairs = ((getattr(self, name), getattr(other, name)) for name in self._options)
        return all(same_reducer(a, b) if callable(a) else a == b for a, b in pairs)

    def __reduce__(self) -> tuple[Any, ...]:
        # By default a copy would be made of whatever class `__class__` names.
        state = {name: value for name, value in vars(self).items() if name != "_counterpart"}
        return _blank, (type(self),), state

    # For a graph of LangGraph

    @property
    def key(self) -> str:
        """The key that a graph of LangGraph has given it to."""
        return vars(self).get("_key", "")  # type: ignore[no-any-return]

    @key.setter
    def key(self, name: str) -> None:
        # LangGraph sets this as it reads the state class, which is the time to refuse.
        if kind_of(type(self)) is None:
            raise TypeError(
                f"The key {name!r} is annotated with {type(self).__name__}, a channel of your own "
                "that inherits from lgkit.channels, and neither lgkit nor LangGraph can run that. "
                "For a graph of LangGraph, inherit from langgraph.channels."
            )
        self._key = name
        vars(self).pop("_counterpart", None)

    @cached_property
    def _counterpart(self) -> Any:
        channel = _langgraph_class(type(self))(**self._arguments())
        channel.key = self.key
        return channel

    if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelt attribute.

        @property
        def __class__(self):
            return _langgraph_class(type(self)) or type(self)

        def __getattr__(self, name):
            if not name.startswith("_") and hasattr(_langgraph_class(type(self)), name):
                return getattr(self._counterpart, name)
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            raise AttributeError(message, name=name, obj=self)


class LastValue(BaseChannel[Value, Value, Value]):
    """Holds the last value written, and takes one write in a superstep, as a plain key does.

    Args:
        typ: The type of the key's value.
        key: Not used. A channel takes the name of the key that it annotates.
    """


class AnyValue(BaseChannel[Value, Value, Value]):
    """Holds the last of a superstep's writes, until a superstep passes without one.

    Args:
        typ: The type of the key's value.
        key: Not used. A channel takes the name of the key that it annotates.
    """

    _lasts = False


class EphemeralValue(BaseChannel[Value, Value, Value]):
    """Holds a value for the one superstep after it was written.

    Args:
        typ: The type of the key's value.
        guard: Whether two writes in a superstep are an error. If False, the last one counts.
    """

    _options = ("guard",)
    _lasts = False

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard
        self._takes_several = not guard


class UntrackedValue(BaseChannel[Value, Value, Value]):
    """Holds a value until the call of the graph ends or pauses. No saver ever gets it.

    Args:
        typ: The type of the key's value.
        guard: Whether two writes in a superstep are an error. If False, the last one counts.
    """

    _options = ("guard",)
    _is_stored = False

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard
        self._takes_several = not guard


class BinaryOperatorAggregate(BaseChannel[Value, Value, Value]):
    """Combines each write with the current value, as a reducer in the annotation does.

    Args:
        typ: The type of the key's value. The key starts as `typ()`, if that can be called.
        operator: The reducer. It takes the current value and a write, and returns the new value.
    """

    _options = ("operator",)

    def __init__(self, typ: Any, operator: Callable[[Any, Any], Any]) -> None:
        super().__init__(typ)
        self.operator = operator


class Topic(BaseChannel[Sequence[Value], Value | list[Value], list[Value]]):
    """Collects writes in a list. A write is one item or a list of them. An empty topic is left out.

    Args:
        typ: The type of one item.
        accumulate: Whether to keep all items. If False, it holds those of the last superstep.
    """

    _options = ("accumulate",)

    def __init__(self, typ: Any, accumulate: bool = False) -> None:
        super().__init__(typ)
        self.accumulate = self._lasts = accumulate

    def _after(self, current: Any, writes: Sequence[Any]) -> Any:
        overwrites = [write.value for write in writes if type(write) is Overwrite]
        keeps = self.accumulate and current is not EMPTY and not overwrites
        items = list(current) if keeps else []
        for write in overwrites or writes:
            items += write if isinstance(write, list) else [write]
        if keeps and len(items) == len(current):
            return current
        return items or EMPTY


class DeltaChannel(BaseChannel[Any, Any, Any], Generic[Value]):
    """Gives all of a superstep's writes to its reducer in one call.

    LangGraph needs it to store a long list by its changes. lgkit stores every list that way.

    Args:
        reducer: Takes the current value and a list of writes, and returns the new value.
        typ: Not used. The key starts as an empty value of the type that the channel annotates.
        snapshot_frequency: How often a graph of LangGraph stores the whole value, in writes. It
            must be positive, and means nothing to a graph of lgkit.
    """

    _options = ("reducer", "snapshot_frequency")

    def __init__(
        self,
        reducer: Callable[[Any, Any], Any],
        typ: Any = None,
        *,
        snapshot_frequency: int = 100,
    ) -> None:
        if snapshot_frequency <= 0:
            raise ValueError(f"snapshot_frequency must be positive, not {snapshot_frequency!r}.")
        super().__init__(list if typ is None else typ)
        self.reducer = reducer
        self.snapshot_frequency = snapshot_frequency

    def _after(self, current: Any, writes: Sequence[Any]) -> Any:
        for write in writes:
            if type(write) is Overwrite:
                return self.typ() if write.value is None else copy(write.value)
        return self.reducer(self.typ() if current is EMPTY else current, list(writes))


KINDS: tuple[type[BaseChannel], ...] = (
    *(LastValue, BinaryOperatorAggregate, Topic, EphemeralValue),
    *(UntrackedValue, AnyValue, DeltaChannel),
)


def is_channel(cls: type) -> bool:
    """Tell whether `cls` inherits from the `BaseChannel` of lgkit or of LangGraph."""
    return BaseChannel in cls.__mro__ or loaded(*BaseChannel._base) in cls.__mro__


def kind_of(cls: type) -> type[BaseChannel] | None:
    """Return the one of `KINDS` that `cls` behaves as, whether it is lgkit's or LangGraph's."""
    for base in cls.__mro__:
        for kind in KINDS:
            if base is kind or base is loaded("channels", kind.__name__):
                return kind
        if not _BEHAVIOUR.isdisjoint(vars(base)):
            break
    return None


def same_reducer(one: Any, other: Any) -> bool:
    """Compare by name, since a notebook cell that is run again makes a new function."""
    names = [getattr(reducer, "__name__", None) for reducer in (one, other)]
    return one == other or "<lambda>" in names or names[0] == names[1]


def _langgraph_class(cls: type) -> Any:
    """Return LangGraph's class for `cls`, if LangGraph is loaded. One of a user's has none."""
    if kind := kind_of(cls):
        return loaded("channels", kind.__name__)
    if theirs := loaded(*BaseChannel._base):
        theirs.register(cls)  # Or else LangGraph would pass over it, and not get to refuse it.
    return None


def _blank(cls: type) -> Any:
    return object.__new__(cls)


def _unwrapped(write: Any) -> Any:
    return write.value if type(write) is Overwrite else write
