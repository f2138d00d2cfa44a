"""Freeze a text or a dict that has only grown, without encoding its old part again.

It exists only for speed: see "text" and "dict" in benchmarks/growth.py. It trusts no reducer. It
holds on to each object that a dict had when it was frozen, and checks that the very same ones are
still in their places, so an edit in place at any depth sends the dict the ordinary way.
"""

from itertools import chain, islice
from operator import is_
from typing import Any

from lgkit.checkpoint._chains import Pieces
from lgkit.checkpoint._codec import MOST_PLAIN_ITEMS, plain_entries, plain_text
from lgkit.checkpoint._values import Freezer, Stored, Written

_GROWTHS_TO_WAIT = 3


class GrowingText:
    """Follows the texts that one key has in one run."""

    _stored: Stored = None
    _text = ""

    def extended(
        self, freezer: Freezer, earlier: Stored, after: str, written: Written
    ) -> Pieces | None:
        """Return `after` frozen, if it is `earlier` with more text. Otherwise return None."""
        if earlier is not self._stored or not isinstance(earlier, Pieces):
            return None
        if len(after) <= len(self._text) or not after.startswith(self._text):
            return None
        growth = plain_text(after[len(self._text) :], earlier.size)
        self._stored, self._text = growth and freezer.grown(earlier, growth, written), after
        return self._stored

    def frozen_as(self, stored: Pieces, value: str) -> None:
        """Note a text that went the ordinary way."""
        self._stored, self._text = stored, value


class GrowingDict:
    """Follows the dicts that one key has in one run."""

    def __init__(self) -> None:
        self._stored: Stored = None
        self._length = 0
        self._growths = 0
        self._forget()

    def extended(
        self, freezer: Freezer, earlier: Stored, after: dict[Any, Any], written: Written
    ) -> Pieces | None:
        """Return `after` frozen, if it is `earlier` with more entries. Otherwise return None."""
        if not self._keys or earlier is not self._stored or not isinstance(earlier, Pieces):
            return None
        count = len(self._keys)
        if len(after) <= count or not self._is_as_it_was(after):
            return None
        added = dict(reversed([*islice(reversed(after.items()), len(after) - count)]))
        growth = plain_entries(added, count, earlier.size)
        if growth is None or not self._hold(added):
            return None
        self._stored, self._length = freezer.grown(earlier, growth, written), len(after)
        return self._stored

    def frozen_as(self, stored: Pieces, value: dict[Any, Any]) -> None:
        """Note a dict that went the ordinary way. Follow it once it has grown a few times."""
        keeps_growing = len(value) > self._length and not self._keys
        self._growths = self._growths + 1 if keeps_growing else 0
        self._stored, self._length = stored, len(value)
        self._forget()
        if self._growths >= _GROWTHS_TO_WAIT:
            self._growths = 0
            if plain_entries(value, 0, 0) is None or not self._hold(value):
                self._forget()
                self._growths = -len(value)  # It is not plain data, so do not look again soon.

    def _forget(self) -> None:
        self._keys: list[str] = []
        self._values: list[Any] = []
        # The dicts and lists at any depth inside the values, and what they held.
        self._dicts: list[dict[str, Any]] = []
        self._lists: list[list[Any]] = []
        self._held: tuple[list[Any], ...] = ([], [], [])
        self._lengths: tuple[list[int], ...] = ([], [])

    def _hold(self, entries: dict[str, Any]) -> bool:
        """Take in entries of plain data. Return whether the codec still writes the dict as that."""
        self._keys += entries
        self._values += entries.values()
        keys, values, items = self._held
        pending = [*entries.values()]
        for part in pending:
            if type(part) is dict:
                self._dicts.append(part)
                self._lengths[0].append(len(part))
                keys += part
                values += part.values()
                pending += part.values()
            elif type(part) is list:
                self._lists.append(part)
                self._lengths[1].append(len(part))
                items += part
                pending += part
        return len(self._keys) + len(values) + len(items) <= MOST_PLAIN_ITEMS

    def _is_as_it_was(self, value: dict[Any, Any]) -> bool:
        dicts, lists, flat = self._dicts, self._lists, chain.from_iterable
        if self._lengths != ([*map(len, dicts)], [*map(len, lists)]):
            return False
        now = value, value.values(), flat(dicts), flat(map(dict.values, dicts)), flat(lists)
        then = self._keys, self._values, *self._held
        return all(all(map(is_, a, b)) for a, b in zip(then, now, strict=True))


GROWING: dict[type, type[GrowingText | GrowingDict]] = {str: GrowingText, dict: GrowingDict}
