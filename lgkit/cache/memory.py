"""A node cache that lasts as long as the process."""

import math
from collections.abc import Mapping, Sequence
from time import time
from typing import Any

from lgkit import _forks
from lgkit.cache._serde import check_serde
from lgkit.cache.base import BaseCache, FullKey, Namespace
from lgkit.checkpoint._codec import Encoded, MemoryCodec

__all__ = ["InMemoryCache"]


class InMemoryCache(BaseCache[Any]):
    """A cache of node results in this process. Pass it to `compile(cache=...)`.

    It keeps and returns copies, so editing a result does not change what is returned next time.

    Args:
        serde: A `JsonPlusSerializer`, which changes nothing. Any other serializer is refused.
    """

    def __init__(self, *, serde: object = None) -> None:
        check_serde(self, serde)
        self._codec = MemoryCodec()
        self._entries: dict[FullKey, tuple[Encoded, float]] = {}
        self._sweep_at = 0
        self._lock = _forks.lock()

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        found, now = {}, time()
        for key in keys:
            entry = self._entries.get(key)
            if entry is not None and now < entry[1]:
                found[key] = self._codec.decode(entry[0])
        return found

    def set(self, pairs: Mapping[FullKey, tuple[Any, float | None]]) -> None:
        now = time()
        entries = {
            key: (self._codec.encode(value), math.inf if ttl is None else now + ttl)
            for key, (value, ttl) in pairs.items()
        }
        with self._lock:
            self._entries.update(entries)
            # Expired entries are dropped each time the cache has doubled in size. That frees
            # their memory, without a scan of every entry at each write.
            if len(self._entries) > self._sweep_at:
                self._entries = {k: entry for k, entry in self._entries.items() if now < entry[1]}
                self._sweep_at = 2 * len(self._entries)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        with self._lock:
            self._entries = {
                key: entry
                for key, entry in self._entries.items()
                if namespaces is not None and key[0] not in namespaces
            }
