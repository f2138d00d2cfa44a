"""A store that lasts as long as the process."""

from collections.abc import Iterable
from datetime import UTC, datetime

from lgkit import _forks
from lgkit.store._index import Index, IndexConfig, Vector
from lgkit.store._ops import GetOp, Item, ListNamespacesOp, Op, PutOp, Result, SearchOp
from lgkit.store._search import Ranking, list_namespaces, search
from lgkit.store.base import BaseStore

__all__ = ["InMemoryStore"]


class InMemoryStore(BaseStore):
    """A store that keeps its items in this process. They never expire.

    It returns the values that it holds and not copies, so change an item only with `put`.

    Args:
        index: An `IndexConfig`, such as `{"embed": embeddings, "dims": 384}`. With it,
            `search(query=...)` ranks the items by meaning.

    Example:
        graph = builder.compile(store=InMemoryStore())
    """

    def __init__(self, *, index: IndexConfig | None = None) -> None:
        self._index = Index(index)
        self.index_config = index
        self.embeddings = self._index.embeddings
        self._namespaces: dict[tuple[str, ...], dict[str, tuple[Item, list[Vector]]]] = {}
        self._lock = _forks.lock()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return self._apply(ops, self._index.embed(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return self._apply(ops, await self._index.aembed(ops))

    def _apply(self, ops: list[Op], vectors: list[list[Vector]]) -> list[Result]:
        with self._lock:
            results = list(map(self._read, ops, vectors))
            for op, own in zip(ops, vectors, strict=True):
                if isinstance(op, PutOp):
                    self._write(op, own)
        return results

    def _read(self, op: Op, query: list[Vector]) -> Result:
        match op:
            case GetOp(namespace, key):
                entry = self._namespaces.get(namespace, {}).get(key)
                return None if entry is None else entry[0]
            case SearchOp(prefix):
                under = (v for ns, v in self._namespaces.items() if ns[: len(prefix)] == prefix)
                entries = (entry for items in under for entry in items.values())
                return search(op, query, entries, Ranking())
            case ListNamespacesOp():
                return list_namespaces(op, self._namespaces)
            case PutOp():
                return None
        raise ValueError(
            f"Unknown operation type: {type(op).__name__}. A batch takes GetOp, SearchOp, PutOp "
            "and ListNamespacesOp from lgkit.store.base."
        )

    def _write(self, op: PutOp, vectors: list[Vector]) -> None:
        items = self._namespaces.setdefault(op.namespace, {})
        if op.value is None:
            items.pop(op.key, None)
            if not items:
                del self._namespaces[op.namespace]
        else:
            now = datetime.now(UTC)
            created = items[op.key][0].created_at if op.key in items else now
            items[op.key] = Item(op.namespace, op.key, dict(op.value), created, now), vectors
