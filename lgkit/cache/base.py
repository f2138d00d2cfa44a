"""The interface of a node cache."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

__all__ = ["BaseCache", "FullKey", "Namespace"]

Namespace: TypeAlias = tuple[str, ...]
FullKey: TypeAlias = tuple[Namespace, str]

_Value = TypeVar("_Value")


class BaseCache(ABC, Generic[_Value]):
    """Values under a namespace and a key. The async forms call the plain ones unless overridden."""

    @abstractmethod
    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, _Value]:
        """Return the values that are present and have not expired."""

    @abstractmethod
    def set(self, pairs: Mapping[FullKey, tuple[_Value, float | None]]) -> None:
        """Keep each value for its number of seconds, or for good if that is None."""

    @abstractmethod
    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        """Forget exactly these namespaces, or everything."""

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, _Value]:
        return self.get(keys)

    async def aset(self, pairs: Mapping[FullKey, tuple[_Value, float | None]]) -> None:
        self.set(pairs)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self.clear(namespaces)
