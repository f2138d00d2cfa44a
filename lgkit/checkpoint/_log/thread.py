"""A thread's index, kept in step with its log. It holds the last chapters until more is asked."""

import threading
from collections.abc import Iterator, Mapping
from itertools import takewhile

from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._log.backend import Backend
from lgkit.checkpoint._log.chapter import Chapter, Recap
from lgkit.checkpoint._log.frames import (
    Damage,
    Head,
    checksum_of,
    damaged,
    read_rows,
    seal,
    thread_key,
    unseal,
)
from lgkit.checkpoint._log.large import LargeFreezer, LargeValues, large_values_at
from lgkit.checkpoint._log.pack import Packer
from lgkit.checkpoint._log.unpack import unpack
from lgkit.checkpoint._records import Checkpoint, Entry, Note, Outcome, TaskKey
from lgkit.checkpoint._thread import Thread

SHORTEST_CHAPTER = 256 * 1024
"""In bytes."""
_CHAPTER_OVER_OPENING = 16
"""A chapter opens only once the last is this many times the size of what it has to repeat."""
_BYTES_PER_ENTRY = 1200


class LogThread(Thread):
    def __init__(self, thread_id: str, backend: Backend, codec: DiskCodec) -> None:
        self._large = LargeValues(backend, thread_id, codec)
        super().__init__(thread_id, self._large)
        self.freezer: LargeFreezer = LargeFreezer(self._large)
        self._backend, self._key = backend, thread_key(thread_id)
        self._lock = threading.RLock()
        self._head: Head | None = None
        self._stored_head: bytes | None = None
        self._chapters: list[Chapter] = []
        """Those in the index, which always end with the log's last."""
        self._keeps_all = False
        self._review_at = SHORTEST_CHAPTER
        self._torn = False
        """Set while the index changes, so that after an exception the next call rebuilds it."""
        self.lost = False
        """The log that this index was read from is gone."""

    @property
    def weight(self) -> int:
        """Roughly the bytes that it holds."""
        held = sum(c.size + _BYTES_PER_ENTRY * len(c.entries) for c in self._chapters)
        return held + self._large.held_bytes

    def refresh(self) -> None:
        """Read what has been stored since, and the large values that a run would start from."""
        with self._lock:
            self._catch_up()
            head = self.heads.get("")
            if head and self._large.extents and not self.lost:
                self._large.keep_ready(large_values_at(head, self.outcomes_of(head)))

    def commit(self, entry: Entry | Note, version: int | None) -> None:
        with self._lock:
            if self._torn:
                self._catch_up()
            while not self.lost:
                if isinstance(entry, Entry) and self._lacks_settled(entry):
                    self._recall()
                self.check(entry, version)
                if self._append(entry):
                    return
                refused = self._stored_head
                self._catch_up()
                if self._stored_head == refused and not self.lost:
                    raise damaged(self._backend.place, self.id, "it has rows beyond its head")
            raise self.conflict("it was deleted")

    def find(self, namespace: str, checkpoint_id: str | None) -> Checkpoint | None:
        found = super().find(namespace, checkpoint_id)
        if found is None:
            self._recall()
            return super().find(namespace, checkpoint_id)
        return found

    def outcomes_of(self, checkpoint: Checkpoint) -> Mapping[TaskKey, Outcome]:
        outcomes = super().outcomes_of(checkpoint)
        if checkpoint.id in self.checkpoints:
            return outcomes
        self._recall()
        return super().outcomes_of(checkpoint)

    def newest_first(self, namespace: str | None) -> Iterator[Checkpoint]:
        with self._lock:
            recent, whole = list(self.checkpoints.values()), self._is_whole()
        for checkpoint in reversed(recent):
            if namespace in (None, checkpoint.origin.namespace):
                yield checkpoint
        if not whole:
            self._recall()
            older = takewhile(lambda c: c.id != recent[0].id, list(self.checkpoints.values()))
            yield from (c for c in reversed(list(older)) if namespace in (None, c.origin.namespace))

    def _append(self, entry: Entry | Note) -> bool:
        """Store the entry as the next row, unless another writer has taken that row."""
        head = self._head or Head.first(self.id)
        number = head.length + 1
        chapter, packer, record = self._pack(entry, head)
        row, checksum = seal(record, head.checksum)
        head = Head(head.birth, number, checksum, chapter.first_row, packer.parts, self.id)
        stored_head, rows = head.to_bytes(), [*packer.part_rows, (number, row)]
        appended = self._backend.append(self._key, self._stored_head, stored_head, rows)
        # A backend that lost its connection tries again, and may be refused by its own first try.
        if not appended and dict(self._backend.read(self._key, number, number)).get(number) != row:
            return False
        self._torn = True
        for value in packer.defined:
            chapter.define(value)
        for large, extent in packer.large:
            self._large.saved(large, extent)
        chapter.add(entry, packer.size)
        if len(chapter.entries) == 1:
            self._index([*self._chapters, chapter])
        else:
            self.add(entry)
        self._head, self._stored_head, self._torn = head, stored_head, False
        return True

    def _pack(self, entry: Entry | Note, head: Head) -> tuple[Chapter, Packer, bytes]:
        last = self._chapters[-1] if self._chapters else None
        if last is None or (last.size >= self._review_at and _may_open_chapter(entry)):
            chapter = Chapter(head.length + 1, Recap(self.version, dict(self.notes)))
            packer = Packer(chapter, self._large.extents, head.parts)
            record = packer.pack(entry)
            if last is None or last.size >= packer.size * _CHAPTER_OVER_OPENING:
                return chapter, packer, record
            self._review_at = max(packer.size * _CHAPTER_OVER_OPENING, last.size * 5 // 4)
        packer = Packer(last, self._large.extents, head.parts)
        return last, packer, packer.pack(entry)

    def _catch_up(self) -> None:
        stored_head = self._backend.head(self._key)
        if stored_head is not None and stored_head == self._stored_head and not self._torn:
            return
        try:
            self._advance(stored_head)
        except Damage as damage:
            latest = self._backend.head(self._key)
            if latest == stored_head or (latest and stored_head and Head.akin(latest, stored_head)):
                raise damaged(self._backend.place, self.id, damage) from None
            # The thread was created or deleted between the reads of its head and of its rows.
            self._catch_up()

    def _advance(self, stored_head: bytes | None) -> None:
        known = self._head
        if stored_head is None:
            if self._backend.read(self._key, 1, 1):
                raise Damage("its head is missing")
            self.lost = known is not None
            return
        head = Head.from_bytes(stored_head, self._backend.place)
        if head.thread_id != self.id:
            raise Damage("its head is that of another thread")
        if known and known.birth != head.birth:
            self.lost = True
            return
        if known and not self._continues(known, head):
            self.lost = True
            raise Damage(
                f"its last rows, up to row {known.length}, are gone, as after a restore or a "
                "failover. The next call goes on from what is left, if that will do"
            )
        torn, self._torn = self._torn, True
        if known and not torn and (self._keeps_all or head.chapter <= known.length + 1):
            last = self._chapters[-1]
            indexed = len(last.entries)
            chapters = self._read(head, known.length + 1, head.length, last)
            if len(chapters) > 1 or not self._add_all(self, last.entries[indexed:]):
                self._index([*self._chapters[:-1], *chapters])
        else:
            self._index(self._read(head, 1 if self._keeps_all else head.chapter, head.length, None))
        self._head, self._stored_head, self._torn = head, stored_head, False

    def _continues(self, known: Head, head: Head) -> bool:
        if head.length <= known.length:
            return head == known
        ((_, row),) = read_rows(self._backend, self._key, known.length, known.length)
        return checksum_of(row) == known.checksum

    def _read(self, head: Head, first: int, last: int, chapter: Chapter | None) -> list[Chapter]:
        """Return the chapters of the rows `first` to `last`, which may go on from `chapter`."""
        chapters = [chapter] if chapter else []
        checksum = head.seed
        for number, row in read_rows(self._backend, self._key, max(first - 1, 1), last):
            if number >= first:
                record = unseal(number, row, checksum)
                chapter = unpack(number, record, chapter, self._large, self.freezer)
                if chapter.first_row == number:
                    chapters.append(chapter)
            checksum = checksum_of(row)
        if not chapters or (last == head.length and checksum != head.checksum):
            raise Damage("its last row is not the one that its head names")
        return chapters

    def _recall(self) -> None:
        """Bring the whole history into the index, and keep it there."""
        if self._is_whole():
            return
        with self._lock:
            self._keeps_all = True
            try:
                self._index(self._chapters)
            except Damage as damage:
                cause = f"{damage}, unless the thread was deleted during this call"
                raise damaged(self._backend.place, self.id, cause) from None

    def _index(self, chapters: list[Chapter]) -> None:
        """Replace the index by one of the last chapters, built aside since readers take no lock."""
        if self._keeps_all and chapters[0].first_row > 1:
            head = Head.from_bytes(self._backend.head(self._key) or b"", self._backend.place)
            chapters = self._read(head, 1, chapters[0].first_row - 1, None) + chapters
        elif not self._keeps_all:
            # The one before the last stays, since a run still looks at the step that it just ended.
            chapters = chapters[-2:]
        index = Thread(self.id, self.codec)
        index.version, index.notes = chapters[0].recap.version, dict(chapters[0].recap.notes)
        if not all(self._add_all(index, chapter.entries) for chapter in chapters):
            if chapters[0].first_row == 1:
                raise Damage("a row belongs to no checkpoint")
            self._keeps_all = True
            self._index(chapters)
            return
        for chapter in chapters[:-1]:
            chapter.close()
        if self._chapters and chapters[-1] is not self._chapters[-1]:
            self._review_at = SHORTEST_CHAPTER
            self.freezer.forget()
        self.replace_index(index)
        self._chapters = chapters

    @staticmethod
    def _add_all(index: Thread, entries: list[Entry | Note]) -> bool:
        """Add entries up to any whose checkpoint the index lacks. Tell whether that was all."""
        for entry in entries:
            alone = isinstance(entry, Entry) and entry.checkpoint is None
            if alone and entry[0] not in index.checkpoints:
                return False
            index.add(entry)
        return True

    def _is_whole(self) -> bool:
        return not self._chapters or self._chapters[0].first_row == 1

    def _lacks_settled(self, entry: Entry) -> bool:
        settled, _, checkpoint = entry
        if settled is None or settled in self.checkpoints:
            return False
        return checkpoint is None or checkpoint.id != settled

    def replace_index(self, index: Thread) -> None:
        self.outcomes, self.first_pauses = index.outcomes, index.first_pauses
        self.finished, self.by_caller, self.heads = index.finished, index.by_caller, index.heads
        self.checkpoints, self.notes, self.version = index.checkpoints, index.notes, index.version


def _may_open_chapter(entry: Entry | Note) -> bool:
    """Only a checkpoint of the root graph may, so that the last chapter has the thread's head."""
    checkpoint = entry.checkpoint if isinstance(entry, Entry) else None
    return checkpoint is not None and not checkpoint.origin.namespace
