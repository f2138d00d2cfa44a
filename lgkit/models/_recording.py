"""Keep the JSON file behind `recorded` and its exchanges in memory in step.

A write replaces the whole file at once, so neither a reader nor a crash ever meets half of one.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from lgkit import _forks
from lgkit._files import replacing
from lgkit.models._exchanges import Exchanges, Request
from lgkit.models._recording_format import Exchange, Reply, file_of, parse

# One lock for all recordings, since several models in parallel nodes may write to the same file.
_lock = _forks.reentrant_lock()


class Recording:
    """One file, which people and other processes may change at any time.

    Attributes:
        _content: The bytes that `_exchanges` stand for, or None if they are not to be trusted.
        _stamp: What the file's status was when it had that content.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._exchanges = Exchanges([])
        self._content: bytes | None = None
        self._stamp: tuple[int, ...] | None = None

    def find(self, request: Request) -> Exchange | None:
        with _lock:
            return self._current().find(request)

    def explain_missing(self, request: Request) -> str:
        with _lock:
            return self._current().explain_missing(request)

    def add(self, model: dict[str, Any], request: Request, reply: Reply) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with _lock, _alone_in(self.path.resolve().parent):
            exchanges = self._current()
            self._content = self._stamp = None  # If the write fails, the file is read again.
            exchanges.put(model, request, reply)
            content = file_of(exchanges.texts())
            with replacing(self.path) as draft:
                draft.write_bytes(content)
                stamp = _stamp(draft)
            self._content, self._stamp = content, stamp

    def read(self) -> None:
        with _lock:
            stamp = _stamp(self.path)
            content = self.path.read_bytes() if stamp else b""
            if content != self._content:
                try:
                    self._exchanges = Exchanges(parse(content) if content else [])
                except ValueError as error:
                    raise ValueError(
                        f"{self.path} cannot be read as a recording ({error}). "
                        "Mend it, or record a new file."
                    ) from None
            self._content, self._stamp = content, stamp

    def _current(self) -> Exchanges:
        if _stamp(self.path) != self._stamp:
            self.read()
        return self._exchanges


@lru_cache(maxsize=8)
def recording_at(path: Path) -> Recording:
    """Models of one file share its `Recording`, so that none parses what another has written."""
    return Recording(path)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Make other processes wait, where a folder can be locked. A write replaces the file itself."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                # Closing is not enough: a child that was forked meanwhile shares the descriptor.
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def _stamp(path: Path) -> tuple[int, ...]:
    if not path.exists():
        return ()
    stat = path.stat()
    return stat.st_ino, stat.st_mtime_ns, stat.st_size
