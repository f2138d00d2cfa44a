"""`BaseCache`: the methods that the engine calls on a node cache.

A *full key* is a pair. Its *namespace* says which node a result belongs to, and its key says which
input gave that result. The engine makes both, and a cache need not know how.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

__all__ = ["BaseCache", "FullKey", "Namespace"]

Namespace: TypeAlias = tuple[str, ...]
FullKey: TypeAlias = tuple[Namespace, str]

_Value = TypeVar("_Value")


class BaseCache(ABC, Generic[_Value]):
    """Keeps values under a namespace and a key. A subclass supplies `get`, `set` and `clear`.

    The async methods call those three, unless the subclass overrides them too.
    """

    @abstractmethod
    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, _Value]:
        """Return a dict from each full key to its value, leaving out those missing or expired.

        Args:
            keys: The `(namespace, key)` pairs to look up.
        """

    @abstractmethod
    def set(self, pairs: Mapping[FullKey, tuple[_Value, float | None]]) -> None:
        """Keep some values, in place of any that have the same keys.

        Args:
            pairs: A dict from `(namespace, key)` to `(value, ttl)`. The value expires after `ttl`
                seconds, or never if that is None.
        """

    @abstractmethod
    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Forget the values of some namespaces, or of all.

        Args:
            namespaces: Whole namespaces, not prefixes. None means all of them, and `[]` none.
        """

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, _Value]:
        """The async form of `get`, with the same arguments."""
        return self.get(keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[_Value, float | None]]) -> None:
        """The async form of `set`, with the same arguments."""
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """The async form of `clear`, with the same arguments."""
        self.clear(namespaces)
