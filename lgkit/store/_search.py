"""Filter, rank and page items, the same way for every store."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from lgkit._text import suggest
from lgkit.store._index import Vector
from lgkit.store._ops import Item, ListNamespacesOp, MatchCondition, SearchItem, SearchOp

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)


def dot_product(a: Vector, b: Vector) -> float:
    return float(sum(map(operator.mul, a, b)))


def cosine(a: Vector, b: Vector) -> float:
    return dot_product(a, b) / (math.hypot(*a) * math.hypot(*b) or 1.0)


class Ranking(NamedTuple):
    """How a search with a query orders items. The defaults are for vectors of length 1."""

    score: Callable[[Vector, Vector], float] = dot_product
    """Higher for vectors that are nearer."""
    keeps_unembedded: bool = True
    """Whether items that have no vector come last, or are left out."""


def search(
    op: SearchOp,
    query: Sequence[Vector],
    candidates: Iterable[tuple[Item, Sequence[Vector]]],
    ranking: Ranking,
) -> list[SearchItem]:
    """Answer `op` from the items under its prefix. The vectors are those that `Index` gave."""
    wanted = (op.filter or {}).items()
    _check_operators(op.filter)
    scored: Iterable[tuple[Item, float | None]] = (
        (item, max(_score(query[0], v, ranking) for v in vectors) if query and vectors else None)
        for item, vectors in candidates
        if (vectors or not query or ranking.keeps_unembedded)
        and all(_matches(item.value.get(key), condition) for key, condition in wanted)
    )
    if query:
        scored = sorted(scored, key=lambda pair: (pair[1] is None, -(pair[1] or 0)))
    return [
        SearchItem(item.namespace, item.key, item.value, item.created_at, item.updated_at, score)
        for item, score in islice(scored, op.offset, op.offset + op.limit)
    ]


def _score(query: Vector, vector: Vector, ranking: Ranking) -> float:
    if len(query) != len(vector):
        raise ValueError(
            f"The query's vector has length {len(query)} and a stored one {len(vector)}. Search "
            "with the embedding model that the items were put with, or put them again."
        )
    return ranking.score(query, vector)


def _is_operator(key: Any) -> bool:
    return isinstance(key, str) and key.startswith("$")


def _check_operators(condition: Any) -> None:
    for key, inner in condition.items() if isinstance(condition, Mapping) else ():
        if not _is_operator(key):
            _check_operators(inner)
        elif key not in _OPERATORS:
            raise ValueError(f"Unsupported operator: {key}. {suggest(key, _OPERATORS)}")


def _matches(value: Any, condition: Any) -> bool:
    if isinstance(condition, Mapping):
        if any(map(_is_operator, condition)):
            return all(_compares(value, name, operand) for name, operand in condition.items())
        return isinstance(value, Mapping) and all(
            _matches(value.get(key), inner) for key, inner in condition.items()
        )
    if isinstance(condition, list | tuple):
        same_shape = isinstance(value, list | tuple) and len(value) == len(condition)
        return same_shape and all(map(_matches, value, condition))
    return bool(value == condition)


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise ValueError(f"A filter cannot have the field {name!r} beside operators. Split them.")
    # Numbers may be written as text. Other values, such as ISO dates, have their own order.
    for convert in (float, lambda same: same):
        try:
            return _ORDERINGS[name](convert(value), convert(operand))
        except (TypeError, ValueError, OverflowError):
            continue
    return False


def list_namespaces(
    op: ListNamespacesOp, namespaces: Iterable[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    conditions = op.match_conditions or ()
    found = {ns[: op.max_depth] for ns in namespaces if all(_fits(ns, c) for c in conditions)}
    return sorted(found)[op.offset : op.offset + op.limit]


def _fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    kind, path = condition
    if kind not in ("prefix", "suffix"):
        raise ValueError(f"Unsupported match type: {kind!r}. Use 'prefix' or 'suffix'.")
    if len(path) > len(namespace):
        return False
    labels = namespace if kind == "prefix" else namespace[len(namespace) - len(path) :]
    return all(wanted in ("*", label) for wanted, label in zip(path, labels, strict=False))
