"""The threads used last. A run keeps its thread, whether or not that stays here."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from lgkit.checkpoint._log.thread import LogThread

_MOST_THREADS = 128
_MOST_BYTES = 64 * 1024 * 1024


class ThreadCache:
    def __init__(self, make: Callable[[str], LogThread]) -> None:
        self._make = make
        self._threads: OrderedDict[str, LogThread] = OrderedDict()
        self._weights: dict[str, int] = {}
        self._lock = threading.Lock()
        self.grown: set[str] = set()
        """The threads to weigh again."""

    def get(self, thread_id: str) -> LogThread:
        """Return the thread, which stays whatever it weighs, and make room among the others."""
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
