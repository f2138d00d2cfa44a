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
from itertools import chain
from operator import attrgetter
from typing import Any

from lgkit.checkpoint._chains import Item
from lgkit.checkpoint._codec import Codec, UnstorableValue, are_message_classes

BLOCK = 16
_PARTS = [*map(attrgetter, ("__dict__", "__pydantic_extra__", "__pydantic_private__"))]
_GIVEN = attrgetter("__pydantic_fields_set__")
_LEAVES = frozenset({type(None), bool, int, float, str})


class SeenMessages:
    """The frozen items of the blocks that one thread has seen lately, by key."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._blocks: dict[Any, Sequence[Item]] = {}

    def encode_each(self, messages: list[Any]) -> tuple[list[Item], dict[int, Any]]:
        """Return the items, and for `remember` the keys of the new blocks, by their first index."""
        classes = tuple(map(type, messages))
        if not are_message_classes(classes):
            return [*self._codec.encode_each(messages)], {}
        from xxhash import xxh3_128_digest

        columns = [[*map(part, messages)] for part in _PARTS]
        given = [*map(_GIVEN, messages)]
        items: list[Item] = []
        new = {}
        try:
            for start in range(0, len(messages) - BLOCK + 1, BLOCK):
                block = slice(start, start + BLOCK)
                content = [column[block] for column in columns]
                content.append([*chain.from_iterable(given[block]), *map(len, given[block])])
                try:
                    key = classes[block], xxh3_128_digest(marshal.dumps(content))
                except ValueError:
                    key = None
                known = self._blocks.get(key)
                items += known or self._codec.encode_each(messages[block])
                if key and not known and _is_told_apart(content):
                    new[start] = key
            items += self._codec.encode_each(messages[len(items) :])
        except UnstorableValue:
            self._codec.encode_each(messages)  # This names the right index.
            raise
        return items, new

    def remember(self, new: dict[int, Any], frozen: list[Item]) -> None:
        if len(self._blocks) > 64 + 4 * len(frozen) // BLOCK:
            self._blocks = {}
        for start, key in new.items():
            self._blocks[key] = frozen[start : start + BLOCK]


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
