"""Keep a thread in memory in step with its log in the database.

To write, `LogThread` packs an entry as the next row and appends it on condition that the head has
not moved. If it has, the thread *catches up*: it reads the rows that others have added, checks the
entry against them, and tries again. Memory changes only after the database has accepted a row, so
it never shows an entry that was not stored.

A thread is *torn* if an exception, such as Ctrl-C, left its index in memory half updated. The next
call then reads it again. It is *lost* if its log was deleted or replaced, and the saver then makes
a new `LogThread`. The package's docstring defines the other words.
"""

from lgkit import _forks
from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._log.chapter import Chapter, Recap
from lgkit.checkpoint._log.checksums import (
    Damage,
    Head,
    checksum_of,
    damaged,
    read_row,
    read_rows,
    seal,
    thread_key,
    unseal,
)
from lgkit.checkpoint._log.database import Database
from lgkit.checkpoint._log.large import LargeFreezer, LargeValues, large_values_at
from lgkit.checkpoint._log.pack import Packer
from lgkit.checkpoint._log.unpack import unpack
from lgkit.checkpoint._log.window import Window, WindowedThread
from lgkit.checkpoint._records import Commit, Note
from lgkit.errors import StorageError

_SHORTEST_CHAPTER = 256 * 1024
"""A chapter has at least this many bytes before the next one opens."""
_CHAPTER_OVER_OPENING = 16
"""A chapter must also be this many times the size of the record that would open the next.

That record repeats the whole state, so this bounds the room that the repetition takes.
"""


class LogThread(WindowedThread):
    """A thread whose entries are stored in a `Database`."""

    freezer: LargeFreezer

    def __init__(self, thread_id: str, database: Database, codec: DiskCodec) -> None:
        self._large = LargeValues(database, thread_id, codec)
        super().__init__(thread_id, self._large)
        self.freezer = LargeFreezer(self._large)
        self._database, self._key = database, thread_key(thread_id)
        self._lock = _forks.reentrant_lock()
        self._head: Head | None = None
        """The head up to which the log has been read, or None if no row has been."""
        self._stored_head: bytes | None = None
        """The same head as bytes, for the database to compare."""
        self._review_at = _SHORTEST_CHAPTER
        """The size that the last chapter must reach before a new one is considered."""
        self._torn = False
        """Set while the index changes, so that after an exception the next call rebuilds it."""
        self.lost = False
        """Whether the log that this thread was read from is gone."""

    @property
    def weight(self) -> int:
        return super().weight + self._large.held_bytes

    def refresh(self) -> None:
        """Read what others have stored, and the large values that a run would start from."""
        with self._lock:
            self._catch_up()
        if not self.lost:
            self.fetch("", None)

    def fetch(self, namespace: str, checkpoint_id: str | None) -> None:
        checkpoint = self.locate(namespace, checkpoint_id)
        if checkpoint and self._large.extents:
            self._large.keep_ready(large_values_at(self, checkpoint))

    def commit(self, entry: Commit | Note, version: int | None) -> None:
        """Store an entry and index it, or raise `ThreadConflictError` as `check` does."""
        with self._lock:
            if self._torn:
                self._catch_up()
            while not self.lost:
                self.check(entry, version)
                if self._append(entry):
                    return
                refused = self._stored_head
                self._catch_up()
                if self._stored_head == refused and not self.lost:
                    raise damaged(self._database.place, self.id, "it has rows beyond its head")
            raise self.conflict("it was deleted")

    def recall(self) -> Window:
        window = self.window
        if window.whole:
            return window
        with self._lock:
            self._keeps_all = True
            try:
                self._show(self.window.chapters)
            except Damage as damage:
                raise damaged(self._database.place, self.id, damage, may_be_deleted=True) from None
            return self.window

    def _append(self, entry: Commit | Note) -> bool:
        """Store the entry as the next row. Return False if another writer has taken that row."""
        head = self._head or Head.first(self.id)
        number = head.length + 1
        chapter, packer, record = self._pack(entry, head)
        row, checksum = seal(record, head.checksum)
        head = Head(head.birth, number, checksum, chapter.first_row, packer.parts, self.id)
        stored_head, rows = head.to_bytes(), [*packer.part_rows, (number, row)]
        if number == 1:
            rows.insert(0, (0, head.birth))
        appended = self._database.append(self._key, self._stored_head, stored_head, rows)
        # After a lost connection, `append` tries again, and is refused if its first try did arrive.
        # So a refusal counts only if the row in the database is not this one.
        if not appended and dict(self._database.read(self._key, number, number)).get(number) != row:
            return False
        self._torn = True
        for value in packer.defined:
            chapter.define(value)
        for large, extent in packer.large:
            self._large.saved(large, extent)
        chapter.add(entry, packer.size)
        if chapter.first_row == number:
            self._show([*self.window.chapters, chapter])
            self._turn_to_new_chapter()
        else:
            self.add(entry)
        self._head, self._stored_head, self._torn = head, stored_head, False
        return True

    def _pack(self, entry: Commit | Note, head: Head) -> tuple[Chapter, Packer, bytes]:
        """Pack the entry for the last chapter, or for a new one if it is time to open one."""
        last = self.window.chapters[-1] if head.length else None
        if last is None or (last.size >= self._review_at and _may_open_chapter(entry)):
            chapter = Chapter(head.length + 1, Recap(self.version, dict(self.notes)))
            packer = Packer(chapter, self._large.extents, head.parts)
            record = packer.pack(entry)
            if last is None or last.size >= packer.size * _CHAPTER_OVER_OPENING:
                return chapter, packer, record
            self._review_at = max(packer.size * _CHAPTER_OVER_OPENING, last.size * 5 // 4)
        packer = Packer(last, self._large.extents, head.parts)
        return last, packer, packer.pack(entry)

    def _turn_to_new_chapter(self) -> None:
        """Start the new chapter's count, and stop holding content that only earlier ones use."""
        self._review_at = _SHORTEST_CHAPTER
        self.freezer.keep_only(self.window.chapters[-1].defined)

    def _catch_up(self) -> None:
        """Read whatever the database has that this thread has not seen."""
        stored_head = self._database.head(self._key)
        if stored_head is not None and stored_head == self._stored_head and not self._torn:
            return
        try:
            self._advance(stored_head)
        except Damage as damage:
            latest = self._database.head(self._key)
            if latest == stored_head or (latest and stored_head and Head.akin(latest, stored_head)):
                raise damaged(self._database.place, self.id, damage) from None
            # The thread was created or deleted between the reads of its head and of its rows.
            self._catch_up()

    def _advance(self, stored_head: bytes | None) -> None:
        """Bring the index up to `stored_head`: by the new rows, or else from the last chapter."""
        known = self._head
        if stored_head is None:
            if self._database.read(self._key, 1, 1):
                raise Damage("its head is missing")
            self.lost = known is not None
            return
        head = Head.from_bytes(stored_head, self._database.place)
        if head.thread_id != self.id:
            raise Damage("its head is that of another thread")
        if known and known.birth != head.birth:
            self.lost = True
            return
        if known and not self._continues(known, head):
            self.lost = True
            raise StorageError(
                f"Thread {self.id!r} in {self._database.place} has gone back in time, as after a "
                f"restore or a failover: its last rows, up to row {known.length}, are gone. "
                "Repeat the call to go on from what is left."
            )
        torn, self._torn, window = self._torn, True, self.window
        self._head = known or head._replace(length=0, checksum=head.seed)
        if known and not torn and (self._keeps_all or head.chapter <= known.length + 1):
            last = window.chapters[-1]
            indexed = len(last.entries)
            chapters = self._read(head, known.length + 1, head.length, known.checksum, last)
            if len(chapters) == 1 and window.add_all(last.entries[indexed:]):
                self.version = window.version
            else:
                self._show([*window.chapters[:-1], *chapters])
        else:
            checksum = self._checksum_at(head, head.chapter - 1)
            self._show(self._read(head, head.chapter, head.length, checksum, None))
        if known and known.chapter != head.chapter:
            self._turn_to_new_chapter()
        self._head, self._stored_head, self._torn = head, stored_head, False

    def _continues(self, known: Head, head: Head) -> bool:
        """Tell whether the log that ends at `head` begins with the one that ended at `known`."""
        if head.length <= known.length:
            return head == known
        return self._checksum_at(head, known.length) == known.checksum

    def _checksum_at(self, head: Head, number: int) -> int:
        return checksum_of(read_row(self._database, self._key, number)) if number else head.seed

    def _chapters_before(self, row: int) -> list[Chapter]:
        assert self._head
        return self._read(self._head, 1, row - 1, self._head.seed, None)

    def _read(
        self, head: Head, first: int, last: int, checksum: int, chapter: Chapter | None
    ) -> list[Chapter]:
        """Read the rows `first` to `last`, and return the chapters that they belong to.

        `checksum` is that of the row before `first`. `chapter` is the one that the rows continue,
        or None if `first` opens one.
        """
        chapters = [chapter] if chapter else []
        for number, row in read_rows(self._database, self._key, first, last):
            record = unseal(number, row, checksum)
            chapter = unpack(number, record, chapter, self._large, self.freezer)
            if chapter.first_row == number:
                chapters.append(chapter)
            checksum = checksum_of(row)
        if not chapters or (last == head.length and checksum != head.checksum):
            raise Damage("its last row is not the one that its head names")
        return chapters


def _may_open_chapter(entry: Commit | Note) -> bool:
    """Tell whether the entry may be the first of a chapter.

    A run must be able to go on from the last chapter alone. So a chapter opens with a checkpoint of
    the root graph, and not with one that continues the tasks of an earlier checkpoint.
    """
    checkpoint = entry.checkpoint if isinstance(entry, Commit) else None
    return checkpoint is not None and not checkpoint.origin.namespace and not checkpoint.task_seed
