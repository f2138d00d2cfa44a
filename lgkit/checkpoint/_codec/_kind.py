"""The record that describes one kind of value."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from lgkit.checkpoint._codec._errors import Unavailable
from lgkit.checkpoint._codec._placeholder import Placeholder

_Part = TypeVar("_Part")


class Kind(NamedTuple):
    """How a value splits into simpler ones, and how it is built from them again."""

    tag: int
    """Part of the stored format: never changed, never reused."""
    types: str
    """The exact types of this kind, as `package.Name`, so that none has to be imported."""
    split: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any]
    """Takes the parts, which may be anything that a damaged or hostile file can hold."""
    unordered: bool = False
    fields: Callable[..., dict[str, Any]] | None = None
    """For instances of users' classes: what a placeholder shows. The class precedes the parts."""


def expect(part: Any, kind: type[_Part]) -> _Part:
    """Return a stored part if it has exactly the type that the format gives it."""
    if type(part) is Placeholder:
        raise Unavailable(part._reason)
    if type(part) is not kind:
        raise ValueError(f"found {type(part).__name__} in place of {kind.__name__}")
    return part
