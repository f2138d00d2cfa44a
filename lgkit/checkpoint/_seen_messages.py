"""Recognise messages that a thread has frozen before, which is quicker than encoding them again.

It exists only for speed. A whole conversation is frozen again at each step of a LangGraph graph or
of the debugger, at each call of a subgraph, and at the end of each turn, to find edits in place.
See "turns-memory" in benchmarks/versus.py, and the chats in benchmarks/growth.py.

A list is cut into *blocks*. A block's *key* is a hash of all that its messages hold, as `marshal`
writes it: that runs no code of the user's, and tells 1 from True and a list from a tuple. So an
edited message is never taken for its old self. Those bytes are never loaded or stored.
"""

import marshal
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from lgkit.checkpoint._chains import Item
from lgkit.checkpoint._codec import Codec, UnstorableValue, are_message_classes

BLOCK = 16
_PARTS = [*map(attrgetter, ("__dict__", "__pydantic_extra__", "__pydantic_private__"))]
_GIVEN = attrgetter("__pydantic_fields_set__")
_LEAVES = frozenset({type(None), bool, int, float, str})


class _Block(NamedTuple):
    """What is quicker to compare than to hash, and the messages in their frozen form."""

    classes: list[type]
    given: list[frozenset[str]]
    items: Sequence[Item]


class SeenMessages:
    """The blocks that one thread has seen lately, by key."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._blocks: dict[bytes | None, _Block] = {}
        self._given: dict[frozenset[str], frozenset[str]] = {}

    def encode_each(self, messages: list[Any]) -> tuple[list[Item], dict[int, Any]]:
        """Return the items, and for `remember` the new blocks, by their first index."""
        classes = [*map(type, messages)]
        if not are_message_classes(classes):
            return [*self._codec.encode_each(messages)], {}
        fields, extras, privates = ([*map(part, messages)] for part in _PARTS)
        given = [*map(_GIVEN, messages)]
        items: list[Item] = []
        new = {}
        try:
            for start in range(0, len(messages) - BLOCK + 1, BLOCK):
                span = slice(start, start + BLOCK)
                content = [fields[span], extras[span], privates[span]]
                known = self._blocks.get(key := _key(content))
                if known and known.classes == classes[span] and known.given == given[span]:
                    items += known.items
                    continue
                names = [self._given.setdefault(s, s) for s in map(frozenset, given[span])]
                block = _Block(classes[span], names, self._codec.encode_each(messages[span]))
                items += block.items
                # A node on another thread may have edited a message while it was being encoded.
                is_steady = key and key == _key(content) and names == given[span]
                if is_steady and _is_told_apart(content):
                    new[start] = key, block
            items += self._codec.encode_each(messages[len(items) :])
        except UnstorableValue:
            self._codec.encode_each(messages)  # This names the right index.
            raise
        return items, new

    def remember(self, new: dict[int, Any], frozen: list[Item]) -> None:
        if len(self._blocks) > 64 + 4 * len(frozen) // BLOCK:
            self._blocks = {}
        for start, (key, block) in new.items():
            self._blocks[key] = block._replace(items=frozen[start : start + BLOCK])


def _key(content: list[Any]) -> bytes | None:
    import xxhash

    try:
        return xxhash.xxh3_128_digest(marshal.dumps(content))
    except ValueError:
        return None


def _is_told_apart(level: list[Any]) -> bool:
    """`marshal` writes bytes, a bytearray and an array alike, so a block must hold none of them."""
    seen = set()
    while level:
        inner: list[Any] = []
        for part in level:
            kind = type(part)
            if kind in _LEAVES or id(part) in seen:
                continue
            if kind not in (dict, list, tuple):
                return False
            seen.add(id(part))
            if not _LEAVES.issuperset(map(type, part)):
                inner += part
            if kind is dict:
                inner += part.values()
        level = inner
    return True
