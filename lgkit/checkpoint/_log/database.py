"""All that a database must do: keep one head and some numbered rows for each thread.

To a database, heads and rows are opaque bytes, and a thread is named by a *key* of 16 bytes. The
one guarantee that the rest of the package builds on is that `append` compares the head and writes
in a single transaction, so of two writers that read the same head only one succeeds.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, TypeAlias

from lgkit.errors import StorageError

Rows: TypeAlias = Sequence[tuple[int, bytes]]
"""(number, bytes) for each row."""

SALVAGE = (
    "Restore a backup, or call the saver's salvage(thread_id, path) to copy the steps before the "
    "damage to a new file."
)
GONE = (
    "Check that the server is running and that the address and password are right. "
    "Then invoke(None, config) goes on from the last stored step."
)


class Database(Protocol):
    """A store of logs. It is safe to call from any Python thread.

    Every failure is a `StorageError` that names its cause.
    """

    place: str
    """Names the database in messages, without any password."""

    def head(self, key: bytes) -> bytes | None:
        """Return the thread's head, or None for an unknown thread."""

    def read(self, key: bytes, first: int, last: int) -> Rows:
        """Return those of the rows `first` to `last` that exist, in order."""

    def append(self, key: bytes, old_head: bytes | None, new_head: bytes, rows: Rows) -> bool:
        """In one transaction: if the head is `old_head`, replace it and add the rows.

        `old_head` is None for a new thread. Return False, having changed nothing, if the head is
        another or the log has that row already.
        """

    def heads(self) -> Sequence[bytes]:
        """Return the head of every thread."""

    def delete(self, key: bytes) -> None:
        """In one transaction: remove the thread's head and rows."""

    def setup(self) -> None:
        """Check that the database can be reached, and create whatever it lacks."""

    def close(self) -> None:
        """Close the connections that it opened itself."""


def require_driver(module: str, extra: str) -> Any:
    """Import a database's driver, or say which of lgkit's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This database needs the package {module}, which could not be imported ({error}). "
            f'In your clone of lgkit, run: pip install ".[{extra}]"',
            name=module,
        ) from error


def closed(place: str) -> StorageError:
    return StorageError(
        f"The saver for {place} is closed. Keep the calls inside its `with` block, "
        "or make it without `with` and call close() when you are done."
    )
