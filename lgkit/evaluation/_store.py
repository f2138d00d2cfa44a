"""Give each run the graph's store as it was, and keep what the run writes to itself.

Otherwise one run would find the memories of another, depending on which came first, and the
examples would stay in the user's store.
"""

import asyncio
import threading
from collections.abc import Iterable
from typing import Any

from lgkit.debugger._changes.diff import copied
from lgkit.store._search import list_namespaces
from lgkit.store.base import BaseStore, GetOp, ListNamespacesOp, Op, PutOp, Result, SearchOp
from lgkit.store.memory import InMemoryStore

_PAGE = 1000


class StoreOverlay(BaseStore):
    """Reads through to a store of either runtime, and never writes to it.

    Attributes:
        index_config: That of the store below, so that new items are ranked as its own are.
        newest_last: Whether a search without a query lists items by age, as in memory. A database
            puts the one that was written last first.
        _own: The items that were put.
        _hidden: The namespace and key of each item that was put or deleted.
    """

    def __init__(self, below: Any) -> None:
        self._below = below
        self.supports_ttl, self.ttl_config = below.supports_ttl, below.ttl_config
        self.index_config = _index_of(below)
        in_memory = any(kind.__name__ == "InMemoryStore" for kind in type(below).__mro__)
        self.newest_last: bool = getattr(below, "newest_last", in_memory)
        self._own = InMemoryStore(index=self.index_config)
        self._hidden: set[tuple[tuple[str, ...], str]] = set()
        self._lock = threading.Lock()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        with self._lock:
            # A store in memory hands out its own values, which a node might change in place.
            results = [copied(self._read(op)) for op in ops]
            puts = [op for op in ops if isinstance(op, PutOp)]
            self._own.batch(op._replace(value=copied(op.value)) for op in puts)
            self._hidden.update((op.namespace, op.key) for op in puts)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _read(self, op: Op) -> Any:
        if isinstance(op, GetOp):
            store = self._own if (op.namespace, op.key) in self._hidden else self._below
            return store.get(op.namespace, op.key, refresh_ttl=False)
        if isinstance(op, SearchOp):
            return self._search(op)
        return self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _search(self, op: SearchOp) -> list[Any]:
        end = op.offset + op.limit
        asked: Any = {"query": op.query, "filter": op.filter, "limit": end + len(self._hidden)}
        below, own = (
            {
                (item.namespace, item.key): item
                for item in store.search(op.namespace_prefix, **asked, refresh_ttl=False)
            }
            for store in (self._below, self._own)
        )
        kept = {at: item for at, item in below.items() if at in own or at not in self._hidden}
        if self.newest_last:
            found = list((kept | own).values())
        else:
            found = sorted((kept | own).values(), key=lambda i: (i.namespace, i.key) not in own)
            found[: len(own)] = sorted(own.values(), key=lambda i: i.updated_at, reverse=True)
        found.sort(key=lambda item: (item.score is None, -(item.score or 0)))
        return found[op.offset : end]

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        below: list[tuple[str, ...]] = []
        while page := self._below.list_namespaces(limit=_PAGE, offset=len(below)):
            below += page
        emptied = {namespace for namespace, _ in self._hidden if self._is_emptied(namespace)}
        own = self._own.list_namespaces(limit=len(self._hidden) + 1)
        return list_namespaces(op, {*below} - emptied | {*own})

    def _is_emptied(self, namespace: tuple[str, ...]) -> bool:
        """Tell whether every item that the store below has in a namespace is hidden."""
        offset = 0
        while page := self._below.search(namespace, limit=_PAGE, offset=offset, refresh_ttl=False):
            places = ((item.namespace, item.key) for item in page)
            if any(at[0] == namespace and at not in self._hidden for at in places):
                return False
            offset += len(page)
        return True


def _index_of(store: Any) -> Any:
    """Return the settings that a store in memory takes. A database has more."""
    if not (index := getattr(store, "index_config", None)):
        return None
    kept = {key: index[key] for key in ("dims", "fields") if key in index}
    return {**kept, "embed": getattr(store, "embeddings", None) or index["embed"]}


def require_reachable(store: Any) -> None:
    """Refuse an async store of LangGraph's that is served by the loop which `evaluate` blocks."""
    loop = asyncio._get_running_loop()
    if loop is not None and getattr(store, "_loop", None) is loop:
        raise TypeError(
            f"The graph's {type(store).__name__} needs this event loop, which evaluate would hold "
            "up. Write `await asyncio.to_thread(lgkit.evaluate, graph, examples)`."
        )
