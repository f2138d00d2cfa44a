"""What a store holds, and the operations that its `batch` serves."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from lgkit.store._langgraph import matches_counterpart

NamespacePath: TypeAlias = tuple[str, ...]
"""Labels, of which `"*"` stands for any one."""
NamespaceMatchType: TypeAlias = Literal["prefix", "suffix"]


class InvalidNamespaceError(ValueError):
    """A namespace is empty or reserved, or a label is not a non-empty string without dots."""


@dataclass(repr=False, eq=False, slots=True)
class Item:
    """A stored value, with where and when it was put.

    Attributes:
        namespace: The labels that it is kept under.
        key: Its name in that namespace.
        value: The dict that was put.
        created_at: When it was first put, in UTC.
        updated_at: When it was last put, in UTC.
    """

    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime

    def __post_init__(self) -> None:
        # So that `Item(**item.dict())` gives the item back.
        self.namespace = tuple(self.namespace)
        for name in ("created_at", "updated_at"):
            if isinstance(time := getattr(self, name), str):
                setattr(self, name, datetime.fromisoformat(time))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and Item.dict(self) == Item.dict(other)

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))

    def __repr__(self) -> str:
        return f"Item({', '.join(f'{name}={value!r}' for name, value in self.dict().items())})"

    def dict(self) -> dict[str, Any]:
        """Return the fields as a dict, with the namespace as a list and times as ISO 8601 text."""
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


@dataclass(repr=False, eq=False, slots=True)
class SearchItem(Item):
    """An item that `search` found.

    Attributes:
        namespace: The labels that it is kept under.
        key: Its name in that namespace.
        value: The dict that was put.
        created_at: When it was first put, in UTC.
        updated_at: When it was last put, in UTC.
        score: How near it is to the query; by default, their cosine similarity. It is None if there
            was no query, or if no field of the item is indexed.
    """

    score: float | None = None

    def dict(self) -> dict[str, Any]:
        return {**Item.dict(self), "score": self.score}


@matches_counterpart
class GetOp(NamedTuple):
    """For `batch`: read one item, as `get` does.

    Args:
        namespace: The item's whole namespace.
        key: The item's key in that namespace.
        refresh_ttl: Whether to restart the item's time to live.
    """

    namespace: tuple[str, ...]
    key: str
    refresh_ttl: bool = True


@matches_counterpart
class SearchOp(NamedTuple):
    """For `batch`: find items, as `search` does.

    Args:
        namespace_prefix: The labels that an item's namespace must begin with.
        filter: What fields of the value must equal, or how they must compare.
        limit: The most items to return.
        offset: How many items to skip first.
        query: Text to rank the items by, nearest in meaning first.
        refresh_ttl: Whether to restart the time to live of the items that are returned.
    """

    namespace_prefix: tuple[str, ...]
    filter: dict[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


@matches_counterpart
class PutOp(NamedTuple):
    """For `batch`: add, replace or delete one item.

    Args:
        namespace: The item's whole namespace.
        key: The item's key in that namespace.
        value: The dict to keep, or None to delete the item.
        index: The paths of the fields to embed, or False for none. By default, the store's own.
        ttl: The minutes until the item expires, or None for never.
    """

    namespace: tuple[str, ...]
    key: str
    value: Mapping[str, Any] | None
    index: Literal[False] | list[str] | None = None  # type: ignore[assignment]
    ttl: float | None = None


class MatchCondition(NamedTuple):
    """What a `ListNamespacesOp` requires of a namespace.

    Args:
        match_type: "prefix" if the namespace must begin with `path`, or "suffix" if it must end so.
        path: The labels, of which "*" stands for any one.
    """

    match_type: NamespaceMatchType
    path: NamespacePath


@matches_counterpart
class ListNamespacesOp(NamedTuple):
    """For `batch`: list the namespaces that hold items, as `list_namespaces` does.

    Args:
        match_conditions: The `MatchCondition`s, which must all hold.
        max_depth: Cut each namespace to this many labels, and list each result once.
        limit: The most namespaces to return.
        offset: How many to skip first.
    """

    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op: TypeAlias = GetOp | SearchOp | PutOp | ListNamespacesOp
Result: TypeAlias = Item | list[Item] | list[SearchItem] | list[tuple[str, ...]] | None
