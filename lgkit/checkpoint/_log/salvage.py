"""Copy a damaged log, up to its first row that cannot be trusted.

The head may be what is damaged, so it is not read. Row 0 repeats the thread's birth, from which the
chain of checksums starts (see `checksums`), and a new head is worked out row by row.
"""

from contextlib import suppress
from itertools import count, islice

from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._log.checksums import Damage, Head, checksum_of, read_row, thread_key, unseal
from lgkit.checkpoint._log.database import Database
from lgkit.checkpoint._log.large import LargeValues, split
from lgkit.checkpoint._log.unpack import unpack
from lgkit.checkpoint._records import Commit
from lgkit.checkpoint._values import Freezer
from lgkit.errors import StorageError


def copy_intact_rows(thread_id: str, source: Database, target: Database) -> int:
    """Copy the rows with their large values, and return how many checkpoints they hold."""
    key, large = thread_key(thread_id), LargeValues(source, thread_id, DiskCodec())
    chapter, stored_head, checkpoints = None, None, 0
    with suppress(Damage):
        head = Head.first(thread_id, read_row(source, key, 0))
        rows = [(0, head.birth)]
        for number in count(1):
            row, known = read_row(source, key, number), len(large.extents)
            record = unseal(number, row, head.checksum)
            chapter = unpack(number, record, chapter, large, Freezer(large))
            parts = head.parts
            for digest, extent in islice(
                reversed(large.extents.items()), len(large.extents) - known
            ):
                rows += split(large.fetch(digest, extent), extent.start)
                parts = max(parts, extent.start + extent.parts)
            head = Head(head.birth, number, checksum_of(row), chapter.first_row, parts, thread_id)
            target.append(key, stored_head, head.to_bytes(), [*rows, (number, row)])
            rows, stored_head = [], head.to_bytes()
            entry = chapter.entries[-1]
            checkpoints += isinstance(entry, Commit) and entry.checkpoint is not None
    if not checkpoints:
        raise StorageError(
            f"{source.place} has no intact checkpoint of thread {thread_id!r}. "
            "Check the thread id, or restore a backup."
        )
    return checkpoints
