"""A chapter: a stretch of a log that can be read without the rows before it.

To avoid storing a value twice, a record *defines* it once, and later records refer to that
*definition* by number. They refer to a checkpoint by its *position*, the index of its entry. Both
are counted from the start of the chapter, and never point outside it. So opening a long thread
costs its last chapter, and not its whole log.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lgkit.checkpoint._records import Checkpoint, Commit, Note
from lgkit.checkpoint._values import Stored

CONTENT, LARGE, LIST, ITEMS, DICT, PIECES = range(6)
"""The kinds of definition."""
ODD_TEXT, HUGE_INT = 1, 2
"""Extension codes, for the scalars that MessagePack lacks."""


class Recap(NamedTuple):
    """What the first record of a chapter repeats from earlier ones, besides the state."""

    version: int
    notes: Mapping[str, Stored]


class Chapter:
    """The entries of one chapter, and the tables that its next record may refer to."""

    def __init__(self, first_row: int, recap: Recap) -> None:
        self.first_row = first_row
        self.recap = recap
        self.size = 0
        """The total size of its records, in bytes."""
        self.entries: list[Commit | Note] = []
        self.positions: dict[str, int] = {}
        """The index in `entries` of each checkpoint, by id."""
        self.defined: list[Any] = []
        """The frozen values that its records have defined, in order."""
        self.numbers: dict[Any, int] = {}
        """The index in `defined` of each value: by content, or by identity for chains and dicts."""

    def checkpoint_at(self, position: int) -> Checkpoint:
        entry = self.entries[position]
        if not isinstance(entry, Commit) or entry.checkpoint is None:
            raise ValueError(f"record {position} of its chapter holds no checkpoint")
        return entry.checkpoint

    def define(self, value: Any) -> None:
        self.numbers[value] = len(self.defined)
        self.defined.append(value)

    def add(self, entry: Commit | Note, size: int) -> None:
        if isinstance(entry, Commit) and entry.checkpoint is not None:
            self.positions[entry.checkpoint.id] = len(self.entries)
        self.entries.append(entry)
        self.size += size

    def close(self) -> None:
        """Free the tables, once a later chapter has opened and no record can refer to them."""
        self.positions, self.defined, self.numbers = {}, [], {}
