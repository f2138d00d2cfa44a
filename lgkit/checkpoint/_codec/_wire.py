"""MessagePack, the limits, and the test for data that MessagePack holds exactly as it is.

Use `_wire.packb` and `_wire.unpackb` through the module: their first call replaces them.
"""

from collections.abc import Iterable, Sequence
from operator import length_hint
from typing import Any, NamedTuple

from lgkit._introspect import is_message_text

MAX_DEPTH = 200
MAX_BYTES = 500_000_000
TOO_LARGE = (
    f"it takes more than {MAX_BYTES // 1_000_000} MB",
    "Write it to a file of its own, and keep the path in the state.",
)

PLAIN_LIST = 0
"""The tag of a list that holds only plain data. Every other array is a tag and its parts."""

HELD = 127
"""The tag of an object that is kept beside the bytes. It never reaches a file."""

NUMBERS = frozenset({type(None), bool, int, float})
SCALARS = NUMBERS | {str, bytes}

# Past these, data is written piece by piece, so that shared parts cannot multiply unmeasured.
MOST_PLAIN_ITEMS = 100_000
MOST_PLAIN_CHARACTERS = 50_000_000

_loaded = False


class Growth(NamedTuple):
    """An encoding that began with `old_header` now has `header` in its place, and `added` too."""

    old_header: bytes
    header: bytes
    added: bytes


def packb(value: Any, /) -> bytes:
    _load()
    return packb(value)


def unpackb(data: bytes, /) -> Any:
    _load()
    return unpackb(data)


def _load() -> None:
    global _loaded
    if not _loaded:
        import ormsgpack

        globals().update(packb=ormsgpack.packb, unpackb=ormsgpack.unpackb)
        _loaded = True


def pack_plain(tree: Any, contents: Iterable[Any], levels: int) -> bytes | None:
    """Pack `tree` if `contents` are scalars, lists and string-keyed dicts, at most `levels` deep.

    ormsgpack cannot be left to judge: whatever its options, it writes a bytearray as bytes, and it
    expands shared lists until memory runs out.
    """
    characters = 0
    items_left = MOST_PLAIN_ITEMS
    try:
        while levels > 0:
            inner: list[Any] = []
            for item in contents:
                if item is None:
                    continue
                kind = type(item)
                if kind is str:
                    characters += len(item)
                elif kind is dict or kind is list:
                    if item:
                        items_left -= len(item)
                        if items_left < 0:
                            return None
                        if kind is dict:
                            characters += sum(map(len, item))
                            inner += item.values()
                        else:
                            inner += item
                elif kind not in NUMBERS:
                    if kind is not bytes and not is_message_text(kind):
                        return None
                    characters += len(item)
            if not inner:
                if characters > MOST_PLAIN_CHARACTERS:
                    return None
                try:
                    return packb(tree)
                except TypeError:
                    return packb(_with_plain_keys(tree))
            contents = inner
            levels -= 1
    except TypeError:  # A key that is no string, a lone surrogate, or an integer past 64 bits.
        pass
    return None


def _with_plain_keys(part: Any) -> Any:
    """A message's text must give the bytes that a `str` gives, and ormsgpack refuses such a key."""
    if type(part) in (list, tuple):
        return [*map(_with_plain_keys, part)]
    if type(part) is not dict:
        return part
    if not all(type(key) is str or is_message_text(type(key)) for key in part):
        raise TypeError("a key is no string")
    return {str(key): _with_plain_keys(item) for key, item in part.items()}


def pack_container(value: list[Any] | dict[Any, Any], levels: int) -> bytes | None:
    """Pack a list or dict that is plain throughout."""
    return pack_plain(value if type(value) is dict else (PLAIN_LIST, value), (value,), levels)


def plain_entries(added: dict[Any, Any], count: int, size: int) -> Growth | None:
    """Say how the encoding of a plain dict, of `count` entries and `size` bytes, grows by `added`.

    Return None if the result may not be plain.
    """
    packed = pack_container(added, MAX_DEPTH)
    if packed is None or size + len(packed) > MOST_PLAIN_CHARACTERS:
        return None
    body = packed[len(_map_header(len(added))) :]
    return Growth(_map_header(count), _map_header(count + len(added)), body)


def plain_text(added: str, size: int) -> Growth | None:
    """Do the same for a text of 256 bytes or more."""
    try:
        body = added.encode()
    except UnicodeEncodeError:
        return None
    length = size - 3 if size - 3 < 1 << 16 else size - 5
    if length + len(body) > MOST_PLAIN_CHARACTERS:
        return None
    return Growth(_text_header(length), _text_header(length + len(body)), body)


def _text_header(length: int) -> bytes:
    return b"\xda" + length.to_bytes(2) if length < 1 << 16 else b"\xdb" + length.to_bytes(4)


def _map_header(count: int) -> bytes:
    if count < 16:
        return bytes((0x80 + count,))
    return b"\xde" + count.to_bytes(2) if count < 1 << 16 else b"\xdf" + count.to_bytes(4)


def pack_scalars(items: Sequence[Any]) -> list[bytes] | None:
    """Pack each item, if all are plain scalars."""
    if not NUMBERS.issuperset(map(type, items)) and not (
        SCALARS.issuperset(map(type, items))
        and sum(map(length_hint, items)) <= MOST_PLAIN_CHARACTERS
    ):
        return None
    try:
        return list(map(packb, items))
    except TypeError:
        return None


def pack_node(tag: int, parts: list[bytes]) -> bytes:
    """Pack the array of a tag and parts that are packed already."""
    length = len(parts) + 1
    if length < 16:
        header = bytes((0x90 + length, tag))
    elif length < 1 << 16:
        header = b"\xdc%b%c" % (length.to_bytes(2), tag)
    else:
        header = b"\xdd%b%c" % (length.to_bytes(4), tag)
    return b"".join([header, *parts])
