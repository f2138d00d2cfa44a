"""What a store holds, and the operations that its `batch` serves."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

NamespacePath: TypeAlias = tuple[str, ...]
"""Labels, of which `"*"` stands for any one."""
NamespaceMatchType: TypeAlias = Literal["prefix", "suffix"]


class InvalidNamespaceError(ValueError):
    """A namespace is empty or reserved, or a label is not a non-empty string without dots."""


@dataclass(repr=False, eq=False, slots=True)
class Item:
    """A stored value, with where and when it was put."""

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
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


@dataclass(repr=False, eq=False, slots=True)
class SearchItem(Item):
    """An item found by `search`. `score` is its cosine similarity to the query, if there is one."""

    score: float | None = None

    def dict(self) -> dict[str, Any]:
        return {**Item.dict(self), "score": self.score}


class GetOp(NamedTuple):
    namespace: tuple[str, ...]
    key: str
    refresh_ttl: bool = True


class SearchOp(NamedTuple):
    namespace_prefix: tuple[str, ...]
    filter: dict[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class PutOp(NamedTuple):
    """Store `value`, or delete the item if `value` is None."""

    namespace: tuple[str, ...]
    key: str
    value: Mapping[str, Any] | None
    index: Literal[False] | list[str] | None = None  # type: ignore[assignment]
    ttl: float | None = None


class MatchCondition(NamedTuple):
    match_type: NamespaceMatchType
    path: NamespacePath


class ListNamespacesOp(NamedTuple):
    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


Op: TypeAlias = GetOp | SearchOp | PutOp | ListNamespacesOp
Result: TypeAlias = Item | list[Item] | list[SearchItem] | list[tuple[str, ...]] | None
