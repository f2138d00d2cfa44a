"""Answer for a whole thread while holding only its last chapters in memory.

The *window* is the chapters that are held, indexed as a `Thread`. It always reaches to the end of
the log, and is *whole* if it also starts at the beginning. Running a graph usually needs no more
than the window. When a question cannot be answered from it, the thread *recalls*: it reads all the
earlier chapters, and keeps them from then on. Callers get the same answers either way.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from lgkit.checkpoint._codec import Codec
from lgkit.checkpoint._log.chapter import Chapter
from lgkit.checkpoint._log.checksums import Damage
from lgkit.checkpoint._records import Checkpoint, Commit, Note
from lgkit.checkpoint._thread import Thread

_BYTES_PER_ENTRY = 1600
"""Roughly the memory that an entry's Python objects take, beyond the size of its record."""


class Window(Thread):
    """The index of some chapters. It is whole if they start with the first."""

    def __init__(self, thread_id: str, codec: Codec, chapters: list[Chapter]) -> None:
        super().__init__(thread_id, codec)
        self.chapters = chapters
        self.whole = not chapters or chapters[0].first_row == 1
        if chapters:
            self.version, self.notes = chapters[0].recap.version, dict(chapters[0].recap.notes)

    def add_all(self, entries: list[Commit | Note]) -> bool:
        """Add entries. Stop and return False at outcomes whose checkpoint is before the window."""
        for entry in entries:
            only_outcomes = isinstance(entry, Commit) and entry.checkpoint is None
            if only_outcomes and entry[0] not in self.checkpoints:
                return False
            self.add(entry)
        return True


class WindowedThread(Thread, ABC):
    """A thread whose tables, such as `checkpoints`, look in the window and recall if they must."""

    def __init__(self, thread_id: str, codec: Codec) -> None:
        super().__init__(thread_id, codec)
        self.window = Window(thread_id, codec, [])
        """Replaced in one assignment, since readers take no lock."""
        self._keeps_all = False
        for name, knows in _WINDOW_KNOWS.items():
            setattr(self, name, _Table(self, name, knows))

    @abstractmethod
    def recall(self) -> Window:
        """Bring the whole history into the window, and keep it there."""

    @abstractmethod
    def _chapters_before(self, row: int) -> list[Chapter]:
        """Read the chapters from the start of the log up to the one that opens at `row`."""

    @property
    def weight(self) -> int:
        """Roughly how many bytes of memory the thread holds."""
        return sum(c.size + _BYTES_PER_ENTRY * len(c.entries) for c in self.window.chapters)

    def check(self, entry: Commit | Note, version: int | None) -> None:
        if isinstance(entry, Commit) and entry.checkpoint and entry.checkpoint.id == entry.settled:
            self.window.check(entry, version)  # Earlier chapters say nothing of a new checkpoint.
        else:
            super().check(entry, version)

    def in_memory(self) -> Thread:
        return self.window

    def add(self, entry: Commit | Note) -> None:
        self.window.add(entry)
        self.version = self.window.version

    def newest_first(self, namespace: str | None) -> Iterator[Checkpoint]:
        window = self.window
        yield from window.newest_first(namespace)
        if not window.whole:
            oldest = window.chapters[0].checkpoint_at(0).id
            everything = list(self.recall().checkpoints.values())
            for checkpoint in reversed(list(takewhile(lambda c: c.id != oldest, everything))):
                if namespace in (None, checkpoint.origin.namespace):
                    yield checkpoint

    def _show(self, chapters: list[Chapter]) -> None:
        """Replace the window with one that ends with `chapters`."""
        if not self._keeps_all:
            # Keep two chapters, since a run still looks at the superstep that it has just ended.
            chapters = chapters[-2:]
        elif chapters[0].first_row > 1:
            chapters = self._chapters_before(chapters[0].first_row) + chapters
        window = Window(self.id, self.codec, chapters)
        if all(window.add_all(chapter.entries) for chapter in chapters):
            for chapter in chapters[:-1]:
                chapter.close()
            self.window, self.notes, self.version = window, window.notes, window.version
        elif window.whole:
            raise Damage("a row belongs to no checkpoint")
        else:
            self._keeps_all = True
            self._show(chapters)


# For each of a thread's dicts: whether the window alone has the right answer for a key. Outcomes
# and subgraph calls follow their checkpoint in the log, so a window with the checkpoint has them.
_WINDOW_KNOWS: dict[str, Callable[[Window, Any], bool]] = {
    "checkpoints": lambda window, id: not id or id in window.checkpoints,
    "outcomes": lambda window, id: id in window.checkpoints,
    "first_pauses": lambda window, id: id in window.checkpoints,
    "finished": lambda window, id: not id or id in window.checkpoints,
    "heads": lambda window, namespace: namespace in window.heads,
    "by_caller": lambda window, call: call in window.by_caller or call[0] in window.checkpoints,
}


class _Table(Mapping[Any, Any]):
    """Stands for one of a thread's dicts, and recalls when the window cannot answer for a key."""

    def __init__(
        self, thread: WindowedThread, name: str, knows: Callable[[Window, Any], bool]
    ) -> None:
        self._thread, self._name, self._knows = thread, name, knows

    def _table_with(self, key: Any) -> Any:
        window = self._thread.window
        if not window.whole and not self._knows(window, key):
            window = self._thread.recall()
        return getattr(window, self._name)

    def __contains__(self, key: Any) -> bool:
        return key in self._table_with(key)

    def __getitem__(self, key: Any) -> Any:
        return self._table_with(key)[key]

    def get(self, key: Any, default: Any = None) -> Any:
        return self._table_with(key).get(key, default)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(getattr(self._thread.recall(), self._name)))

    def __len__(self) -> int:
        return len(getattr(self._thread.recall(), self._name))
