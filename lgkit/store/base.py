"""The interface of a store. An implementation supplies `batch` and `abatch`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, cast

from lgkit.store._index import IndexConfig, ensure_embeddings
from lgkit.store._ops import (
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    NamespaceMatchType,
    NamespacePath,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from lgkit.store._paths import get_text_at_path

__all__ = [
    "BaseStore",
    "GetOp",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "NamespaceMatchType",
    "NamespacePath",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
    "ensure_embeddings",
    "get_text_at_path",
]

_DEFAULT_TTL: Any = object()


class TTLConfig(TypedDict, total=False):
    """How items expire, in a store that has `supports_ttl`. Times are in minutes."""

    refresh_on_read: bool
    omit_expired: bool
    default_ttl: float | None
    sweep_interval_minutes: int | None


class BaseStore(ABC):
    """Dicts kept under a namespace, such as `("users", "李")`, and a key."""

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Return one result for each operation. Reads see the store as it was before the batch."""

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]: ...

    def get(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """Return the item in exactly this namespace, or None."""
        return cast(Item | None, self.batch([self._get_op(namespace, key, refresh_ttl)])[0])

    async def aget(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        (item,) = await self.abatch([self._get_op(namespace, key, refresh_ttl)])
        return cast(Item | None, item)

    def search(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """Return the items under a prefix that match `filter`, those nearest to `query` first."""
        op = self._search_op(namespace_prefix, query, filter, limit, offset, refresh_ttl)
        return cast(list[SearchItem], self.batch([op])[0])

    async def asearch(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        op = self._search_op(namespace_prefix, query, filter, limit, offset, refresh_ttl)
        return cast(list[SearchItem], (await self.abatch([op]))[0])

    def put(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | None = _DEFAULT_TTL,
    ) -> None:
        """Add or replace an item. `index` names the fields to embed, or is False for none."""
        self.batch([self._put_op(namespace, key, value, index, ttl)])

    async def aput(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | None = _DEFAULT_TTL,
    ) -> None:
        await self.abatch([self._put_op(namespace, key, value, index, ttl)])

    def delete(self, namespace: tuple[str, ...], key: str) -> None:
        """Remove an item, if it is there."""
        self.batch([PutOp(_labels(namespace), str(key), None)])

    async def adelete(self, namespace: tuple[str, ...], key: str) -> None:
        await self.abatch([PutOp(_labels(namespace), str(key), None)])

    def list_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        """Return the namespaces that hold items, sorted, and cut to `max_depth` labels."""
        op = _list_op(prefix, suffix, max_depth, limit, offset)
        return cast(list[tuple[str, ...]], self.batch([op])[0])

    async def alist_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        op = _list_op(prefix, suffix, max_depth, limit, offset)
        return cast(list[tuple[str, ...]], (await self.abatch([op]))[0])

    def _refreshes(self, asked: bool | None) -> bool:
        return (self.ttl_config or {}).get("refresh_on_read", True) if asked is None else asked

    def _get_op(self, namespace: tuple[str, ...], key: str, refresh_ttl: bool | None) -> GetOp:
        return GetOp(_labels(namespace), str(key), self._refreshes(refresh_ttl))

    def _search_op(
        self,
        prefix: tuple[str, ...],
        query: str | None,
        filter: dict[str, Any] | None,
        limit: int,
        offset: int,
        refresh_ttl: bool | None,
    ) -> SearchOp:
        _check_page(limit, offset)
        return SearchOp(_labels(prefix), filter, limit, offset, query, self._refreshes(refresh_ttl))

    def _put_op(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Any,
        index: Literal[False] | list[str] | None,
        ttl: float | None,
    ) -> PutOp:
        labels = _labels(namespace)
        if not labels:
            raise InvalidNamespaceError(
                "Namespace cannot be empty. Give one such as ('memories',)."
            )
        if labels[0] == "langgraph":
            raise InvalidNamespaceError(
                f"Namespace {labels!r} starts with 'langgraph', which is reserved. Rename it."
            )
        if ttl is _DEFAULT_TTL:
            ttl = (self.ttl_config or {}).get("default_ttl")
        elif ttl is not None and not self.supports_ttl:
            raise NotImplementedError(f"TTL is not supported by {type(self).__name__}. Omit `ttl`.")
        try:
            fields = None if value is None else dict(value)
        except (TypeError, ValueError):
            raise ValueError(
                f"The value for key {key!r} must be a dict, not {type(value).__name__}. "
                "Wrap it, as in {'text': value}."
            ) from None
        return PutOp(labels, str(key), fields, index, ttl)


def _labels(namespace: Iterable[str]) -> tuple[str, ...]:
    if isinstance(namespace, str):
        warnings.warn(
            f"The namespace {namespace!r} is a string, so each of its characters is a label. "
            f"Write ({namespace!r},) with the comma.",
            stacklevel=4,
        )
    labels = tuple(namespace)
    for label in labels:
        if not isinstance(label, str):
            cause = f"must be strings, and this is {type(label).__name__}. Use str(label)"
        elif not label:
            cause = "cannot be empty strings"
        elif "." in label:
            cause = "cannot contain periods. Use label.replace('.', '_')"
        else:
            continue
        raise InvalidNamespaceError(
            f"Invalid label {label!r} in {labels!r}. Namespace labels {cause}."
        )
    return labels


def _check_page(limit: int, offset: int) -> None:
    if limit < 0 or offset < 0:
        raise ValueError(f"limit and offset cannot be negative, but are {limit} and {offset}.")


def _list_op(
    prefix: NamespacePath | None,
    suffix: NamespacePath | None,
    max_depth: int | None,
    limit: int,
    offset: int,
) -> ListNamespacesOp:
    _check_page(limit, offset)
    conditions = [MatchCondition("prefix", _labels(prefix))] if prefix else []
    conditions += [MatchCondition("suffix", _labels(suffix))] if suffix else []
    return ListNamespacesOp(tuple(conditions), max_depth, limit, offset)
