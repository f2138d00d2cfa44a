"""`BaseStore`: the methods that every store has, and the checks of their arguments.

An *item* is a dict, kept under a namespace and a key. A *namespace* is a tuple of text *labels*,
which works like a folder's path. Each method turns its arguments into one *operation*, such as a
`GetOp`, and hands that to `batch` or `abatch`. Those two are all that a new store must supply.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, cast

from lgkit.store import _langgraph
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
    """How items expire, in a store that has `supports_ttl`. TTL stands for time to live.

    Attributes:
        refresh_on_read: Whether `get` and `search` restart the time of the items that they return.
            By default they do.
        omit_expired: If True, an expired item is hidden at once. By default it stays visible until
            a sweep deletes it.
        default_ttl: The minutes that an item lives if `put` is given no `ttl`. By default, for
            ever.
        sweep_interval_minutes: The time between two sweeps, once `start_ttl_sweeper` is called.
    """

    refresh_on_read: bool
    omit_expired: bool
    default_ttl: float | None
    sweep_interval_minutes: int | None


class BaseStore(_langgraph.PassesForLangGraphStore, ABC):
    """Dicts kept under a namespace, such as `("users", "李")`, and a key."""

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return (cls is BaseStore and _langgraph.is_langgraph_store(other)) or NotImplemented

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out several operations, and return one result for each, in their order.

        Args:
            ops: Any mix of `GetOp`, `SearchOp`, `PutOp` and `ListNamespacesOp`. The reads see the
                store as it was before the batch. The result of a `PutOp` is None.
        """

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """The async form of `batch`, with the same arguments."""

    def get(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """Return one item, or None if there is none. The stored dict is the item's `value`.

        Args:
            namespace: The item's whole namespace, such as `("users", "李")`.
            key: The item's key in that namespace.
            refresh_ttl: Whether to restart the item's time to live. By default, as the store's
                `ttl` settings say.
        """
        return cast(Item | None, self.batch([self._get_op(namespace, key, refresh_ttl)])[0])

    async def aget(
        self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        """The async form of `get`, with the same arguments."""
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
        """Return the items in a namespace and in all those below it, a page at a time.

        Args:
            namespace_prefix: The labels that an item's namespace must begin with. `()` is every
                item.
            query: Text to rank the items by, nearest in meaning first. It has an effect only in a
                store that was given an `index`.
            filter: What fields of the value must equal, as in `{"kind": "note"}`. In place of a
                value, a dict of operators compares: "$eq", "$ne", "$gt", "$gte", "$lt" and "$lte".
            limit: The most items to return.
            offset: How many items to skip first.
            refresh_ttl: Whether to restart the time to live of the items that are returned. By
                default, as the store's `ttl` settings say.

        Example:
            store.search(("users", "李"), filter={"stars": {"$gte": 4}}, query="tea", limit=3)
        """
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
        """The async form of `search`, with the same arguments."""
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
        """Add an item, or replace the one that has this namespace and key.

        Args:
            namespace: One or more labels, such as `("users", "李")`. A label is text that is not
                empty and has no period. The first cannot be "langgraph".
            key: The item's name in that namespace.
            value: The dict to keep.
            index: The paths of the fields that `search(query=...)` compares, such as `["text"]`, or
                False for none. By default, the `fields` of the store's own `index`.
            ttl: The minutes until the item expires, or None for never. By default, the store's
                `default_ttl`. Only a store that has `supports_ttl` takes a number.

        Example:
            store.put(("users", "李"), "drink", {"text": "喜欢绿茶"})
        """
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
        """The async form of `put`, with the same arguments."""
        await self.abatch([self._put_op(namespace, key, value, index, ttl)])

    def delete(self, namespace: tuple[str, ...], key: str) -> None:
        """Remove an item. It is not an error if there is none.

        Args:
            namespace: The item's whole namespace.
            key: The item's key in that namespace.
        """
        self.batch([PutOp(_labels(namespace), str(key), None)])

    async def adelete(self, namespace: tuple[str, ...], key: str) -> None:
        """The async form of `delete`, with the same arguments."""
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
        """Return the namespaces that hold items, in sorted order.

        Args:
            prefix: The labels that a namespace must begin with. "*" stands for any one label.
            suffix: The labels that it must end with. "*" stands for any one label.
            max_depth: Cut each namespace to this many labels, and list each result once.
            limit: The most namespaces to return.
            offset: How many to skip first.
        """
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
        """The async form of `list_namespaces`, with the same arguments."""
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
        if ttl is _DEFAULT_TTL or isinstance(ttl, _langgraph.counterpart("NotProvided") or ()):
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
