"""Keep SQLite files sound across `os.fork`.

SQLite's rule is that a child must neither use nor close a connection of its parent. A new
connection is not enough, though. SQLite notes for the whole process which file locks it holds, and
a child inherits that note without the locks. Another process then takes itself for the last user
and deletes the write-ahead log, into which the child goes on committing. So at a fork:

1. The parent waits until no thread is in a call on one of lgkit's databases.
2. It closes the connections that only lgkit has. Each process opens a new one when it needs it.
3. If the file is still open, through a connection of the user's, the child takes the locks that
   SQLite believes it has. The parent waits for that, so that its own locks cover the gap.

A transaction that was open cannot be made true in this way, and the child refuses that file.
"""

import os
import selectors
import threading
import time
from contextlib import ExitStack, suppress
from typing import Protocol
from weakref import WeakSet

from lgkit import _forks
from lgkit.errors import StorageError

_SECONDS_TO_WAIT = 30
_IDLE_LOCKS = {"": (510, 0x40000002), "-shm": (1, 128)}
"""The length and start of the bytes that an idle connection in WAL mode has locked for reading.

They are part of SQLite's file format, since all its versions must agree on them.
"""


class Database(Protocol):
    file: str
    """The real path, or for a database in memory any text that no other has."""
    _lock: threading.Lock

    def before_fork(self) -> bool:
        """Close the connection if only lgkit has it. Return False if a transaction stays open."""


no_fork = _forks.lock()
"""Held during a fork. Whoever adds a database holds it too."""
_databases: WeakSet[Database] = WeakSet()
_files: set[str] = set()
"""Every file that lgkit has used. The user's connection to one may outlast the saver."""
_mid_transaction: set[str] = set()
"""The files that had a transaction open when this process, or an ancestor, was forked."""
_first_process = os.getpid()
_checked: set[tuple[int, str]] = set()
"""Each process and file for which SQLite's note of its locks is known to be true."""


def watch(database: Database) -> None:
    """Include a database in every later fork. The caller holds `no_fork`."""
    _databases.add(database)
    if os.path.isabs(database.file):
        _files.add(database.file)


def require_sound(file: str, place: str) -> None:
    """Raise if this process was forked in a state in which it cannot safely use the file."""
    if file in _mid_transaction:
        raise StorageError(
            f"This process was forked while a transaction was open on {place}, so it cannot use "
            "that database. Commit before the fork, or start workers with the 'spawn' method."
        )
    process = os.getpid()
    if process == _first_process or (process, file) in _checked or not os.path.isabs(file):
        return
    # lgkit did not know the file at the fork, or a server forked without telling Python.
    descriptors = _descriptors()
    if not _take_locks(file, descriptors) or _has_deleted_index(file, descriptors):
        raise StorageError(
            f"This process inherited an open connection to {place} through a fork, and the parent "
            "has closed its own since. What it stored now would be lost. Make the saver, store or "
            "cache before os.fork(), or make the connection after it."
        )
    _checked.add((process, file))


def identity(file: str | int) -> tuple[int, int] | None:
    """Return what tells a file from every other, under any name. None if it is not there."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_beside_its_log(database: tuple[int, int] | None) -> bool:
    """Tell whether an open file's `-wal` has moved with it, as in a folder. Only Linux can say."""
    descriptors = _descriptors()
    if database not in descriptors:
        return False
    file = os.path.realpath(f"/proc/self/fd/{descriptors[database]}")
    return identity(f"{file}-wal") in descriptors


def _descriptors() -> dict[tuple[int, int], int]:
    """Return a descriptor for each file that this process has open, by the file's identity."""
    with suppress(OSError):
        return {found: fd for fd in map(int, os.listdir("/dev/fd")) if (found := identity(fd))}
    return {}


def _take_locks(file: str, descriptors: dict[tuple[int, int], int]) -> bool:
    """Lock the file as an idle connection does, if one is open. Return False if it is too late.

    This uses SQLite's own descriptors, so the locks end when SQLite closes the file.
    """
    import fcntl

    if (index := identity(f"{file}-shm")) not in descriptors:
        return True
    try:
        for ending, (length, start) in _IDLE_LOCKS.items():
            descriptor = descriptors[identity(file + ending) or (0, 0)]
            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, length, start)
    except (OSError, KeyError):
        return False
    return identity(f"{file}-shm") == index


def _has_deleted_index(file: str, descriptors: dict[tuple[int, int], int]) -> bool:
    """Tell whether the file is open with a `-shm` that is gone. Only Linux can say."""
    links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in descriptors.values())
    return identity(file) in descriptors and f"{file}-shm (deleted)" in links


class _Fork(threading.local):
    """The fork that this thread is making."""

    def before(self) -> None:
        self.held, self.pipe = ExitStack(), list[int]()
        self.still_open: list[str] = []
        self.busy: set[str] = set()
        self.held.enter_context(no_fork)
        databases, deadline = list(_databases), time.monotonic() + _SECONDS_TO_WAIT
        self.busy = {database.file for database in databases}  # In case Ctrl-C ends the wait.
        idle = set()
        for lock in {database._lock for database in databases}:
            if lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                self.held.callback(lock.release)
                idle.add(lock)
        self.busy = {d.file for d in databases if not (d._lock in idle and d.before_fork())}
        _files.intersection_update([file for file in _files if os.path.exists(file)])
        descriptors = _descriptors() if _files else {}
        self.still_open = [file for file in _files if identity(f"{file}-shm") in descriptors]
        if self.still_open:
            self.pipe += os.pipe()

    def in_parent(self) -> None:
        with self.held:
            if self.pipe:
                self.held.callback(os.close, self.pipe[0])
                os.close(self.pipe[1])
                child = self.held.enter_context(selectors.DefaultSelector())
                child.register(self.pipe[0], selectors.EVENT_READ)
                child.select(_SECONDS_TO_WAIT)  # Until the child closes its end, or dies.

    def in_child(self) -> None:
        """Take the file locks. `_forks` has already freed the locks that `before` took."""
        _mid_transaction.update(self.busy)
        _checked.clear()
        descriptors = _descriptors() if self.still_open else {}
        _checked.update((os.getpid(), f) for f in self.still_open if _take_locks(f, descriptors))
        for end in self.pipe:
            os.close(end)


if hasattr(os, "register_at_fork"):
    _fork = _Fork()
    os.register_at_fork(
        before=_fork.before, after_in_parent=_fork.in_parent, after_in_child=_fork.in_child
    )
