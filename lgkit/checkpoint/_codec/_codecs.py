"""The two codecs. Plain data and messages take the short paths here; the rest loads on demand."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from lgkit.checkpoint._codec import _messages, _wire
from lgkit.checkpoint._codec._classes import NamedClasses, NumberedClasses
from lgkit.checkpoint._codec._errors import DamagedValue, UnstorableValue
from lgkit.checkpoint._codec._wire import (
    MAX_BYTES,
    MAX_DEPTH,
    MOST_PLAIN_CHARACTERS,
    NUMBERS,
    PLAIN_LIST,
)

if TYPE_CHECKING:
    from lgkit.checkpoint._codec._reader import ValueDecoder
    from lgkit.checkpoint._codec._writer import Writer

Encoded: TypeAlias = bytes
"""Equal content has equal encodings. In memory it may be a subclass that carries objects."""

_WORTH_REMEMBERING = 4096


class Codec:
    """Turns values into bytes and back. One codec may serve many threads at once."""

    _classes: NamedClasses | NumberedClasses

    def encode(self, value: Any) -> Encoded:
        """Return a record of the value as it is now."""
        cls = type(value)
        packed = None
        if cls in NUMBERS or (cls is str and len(value) <= MOST_PLAIN_CHARACTERS):
            try:
                return _wire.packb(value)
            except TypeError:
                pass  # A lone surrogate or a huge integer.
        elif cls is dict or cls is list:
            packed = _wire.pack_container(value, MAX_DEPTH)
        elif layout := _messages.BY_CLASS.get(cls) or _messages.layout_of(cls):
            packed = layout.pack(value, MAX_DEPTH - 2)
        return packed or self._writer().encode(value)

    def encode_whole(self, value: Any) -> Encoded:
        """Like `encode`, but never return a stand-in."""
        return self.encode(value)

    def set_apart(self, content: Encoded) -> Encoded:
        """Return what to hold for these bytes. A codec may keep them elsewhere, for a stand-in."""
        return content

    def content(self, encoded: Encoded) -> Encoded:
        """Return the bytes themselves, if given a stand-in for them."""
        return encoded

    def encode_each(self, items: Sequence[Any]) -> list[Encoded]:
        """Encode a list item by item."""
        if (encodeds := _wire.pack_scalars(items)) is not None:
            return encodeds
        encodeds = []
        large: dict[int, Encoded] = {}
        try:
            for item in items:
                encoded = (large and large.get(id(item))) or self.encode(item)
                if len(encoded) > _WORTH_REMEMBERING:
                    large[id(item)] = encoded
                encodeds.append(encoded)
        except UnstorableValue as error:
            raise error.inside(f"[{len(encodeds)}]") from None
        return encodeds

    def decode(self, encoded: Encoded) -> Any:
        """Return a new value."""
        if type(encoded) is bytes and len(encoded) <= MAX_BYTES:
            try:
                tree = _wire.unpackb(encoded)
            except ValueError as error:
                raise _damaged(error) from error
            return self._build([encoded], [tree])[0] if type(tree) is list else tree
        return self.decode_each([encoded])[0]

    def decode_each(self, encodeds: Iterable[Encoded]) -> list[Any]:
        """Return a new list of new values."""
        encodeds = list(encodeds)
        if max(map(len, encodeds), default=0) > MAX_BYTES:
            raise _damaged(ValueError(f"it is larger than {MAX_BYTES // 1_000_000} MB"))
        exact = {bytes}.issuperset(map(type, encodeds))
        try:
            trees = list(map(_wire.unpackb, encodeds if exact else map(bytes, encodeds)))
        except ValueError as error:
            raise _damaged(error) from error
        return self._build(encodeds, trees) if list in map(type, trees) else trees

    def _build(self, encodeds: list[Encoded], trees: list[Any]) -> list[Any]:
        """Replace each tagged array in `trees` with its value."""
        reader = None
        layouts = _messages.BY_TAG
        try:
            for index, tree in enumerate(trees):
                if type(tree) is not list:
                    continue
                value = None
                if layout := layouts.get(tree[0]):
                    value = layout.build(tree)
                elif tree[0] == PLAIN_LIST and len(tree) == 2 and type(tree[1]) is list:
                    value = tree[1]
                if value is None:
                    reader = reader or self._reader()
                    reader.fetch_held = getattr(encodeds[index], "fetch", None)
                    value = reader.read(tree)
                trees[index] = value
        except Exception as error:  # The libraries that build the kinds each have their own errors.
            raise _damaged(error) from error
        return trees

    @cached_property
    def _reader(self) -> "Callable[[], ValueDecoder]":
        from lgkit.checkpoint._codec._reader import ValueDecoder

        return partial(ValueDecoder, self._classes)

    @cached_property
    def _writer(self) -> "Callable[[], Writer]":
        raise NotImplementedError


class MemoryCodec(Codec):
    """For one process. It accepts every value, and only it can decode what it has encoded."""

    _classes: NumberedClasses

    def __init__(self) -> None:
        self._classes = NumberedClasses()

    @cached_property
    def _writer(self) -> "Callable[[], Writer]":
        from lgkit.checkpoint._codec._held import HoldingWriter

        return partial(HoldingWriter, self._classes)


class DiskCodec(Codec):
    """For files and databases. It writes data alone, and reading it runs no code that it names."""

    def __init__(self) -> None:
        self._classes = NamedClasses()

    @cached_property
    def _writer(self) -> "Callable[[], Writer]":
        from lgkit.checkpoint._codec._writer import Writer

        return partial(Writer, self._classes)


def uncopyable_types(encoded: Encoded) -> tuple[type, ...]:
    """Return the types of the objects that an encoding shares with the live value."""
    return () if type(encoded) is bytes else getattr(encoded, "uncopyable", ())


def _damaged(error: Exception) -> DamagedValue:
    cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
    return DamagedValue(f"A stored value cannot be read: {cause:.300}")
