"""Keep the threads that were used last in memory, so that the next call reads only new rows.

The cache is bounded by the number of threads and by their *weight*, an estimate of their memory.
Dropping a thread loses nothing: it is all in the database, and a run that is using it keeps its own
reference.
"""

from collections import OrderedDict
from collections.abc import Callable

from lgkit import _forks
from lgkit.checkpoint._log.thread import LogThread

_MOST_THREADS = 128
_MOST_BYTES = 64 * 1024 * 1024


class ThreadCache:
    """A least-recently-used cache, which calls `make` for a thread that it lacks."""

    def __init__(self, make: Callable[[str], LogThread]) -> None:
        self._make = make
        self._threads: OrderedDict[str, LogThread] = OrderedDict()
        self._weights: dict[str, int] = {}
        self._lock = _forks.lock()
        self.grown: set[str] = set()
        """The ids of the threads that may have grown since they were last weighed."""

    def get(self, thread_id: str) -> LogThread:
        """Return the thread, and drop others to stay in bounds. Its own weight is not counted."""
        with self._lock:
            threads, weights = self._threads, self._weights
            thread = threads.get(thread_id)
            if thread is None or thread.lost:
                thread = threads[thread_id] = self._make(thread_id)
            threads.move_to_end(thread_id)
            grown, self.grown = self.grown, {thread_id}
            weights.update((id, threads[id].weight) for id in grown.copy() if id in threads)
            weights.pop(thread_id, None)
            while len(threads) > _MOST_THREADS or sum(weights.values()) > _MOST_BYTES:
                weights.pop(threads.popitem(last=False)[0], None)
            return thread

    def drop(self, thread_id: str) -> None:
        with self._lock:
            self._threads.pop(thread_id, None)
            self._weights.pop(thread_id, None)

    def clear(self) -> None:
        with self._lock:
            self._threads.clear()
            self._weights.clear()
