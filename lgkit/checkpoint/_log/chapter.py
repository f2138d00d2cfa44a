"""A stretch of a log whose records refer only to each other, so that it can be read alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lgkit.checkpoint._records import Checkpoint, Commit, Note
from lgkit.checkpoint._values import Stored

CONTENT, LARGE, LIST, ITEMS, DICT = range(5)
"""The kinds of definition."""
ODD_TEXT, HUGE_INT = 1, 2
"""Extension codes, for the scalars that MessagePack lacks."""


class Recap(NamedTuple):
    """What the earlier chapters leave to a new one."""

    version: int
    notes: Mapping[str, Stored]


class Chapter:
    def __init__(self, first_row: int, recap: Recap) -> None:
        self.first_row = first_row
        self.recap = recap
        self.size = 0
        """The bytes of its records."""
        self.entries: list[Commit | Note] = []
        self.positions: dict[str, int] = {}
        """The index in `entries` of each checkpoint, by id."""
        self.defined: list[Any] = []
        self.numbers: dict[Any, int] = {}
        """The index in `defined` of each value: by content, or by identity for lists and dicts."""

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
        """Drop what only a further record would need."""
        self.positions, self.defined, self.numbers = {}, [], {}
