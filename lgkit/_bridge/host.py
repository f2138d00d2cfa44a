"""Call the public methods of one of LangGraph's savers, the *host*, from code that cannot await."""

import asyncio
import copy
from collections.abc import AsyncIterator, Coroutine
from contextvars import copy_context
from typing import Any

from lgkit._engine.drivers.aio import in_background
from lgkit.errors import StorageError


def address(thread_id: str, namespace: str | None = None, id: str | None = None) -> Any:
    """Return the config that names a thread, one of its namespaces, or a checkpoint."""
    given = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
    return {"configurable": {key: value for key, value in given.items() if value is not None}}


class Host:
    """Has the plain methods of `saver`, even if that has only async ones."""

    def __init__(self, saver: Any) -> None:
        self._awaits = _is_async_sqlite(saver)
        if self._awaits:
            # Its plain methods wait for its own event loop, which a notebook's cell is holding.
            # Its connection serves any loop, and only its lock belongs to one.
            saver = copy.copy(saver)
            saver.lock = asyncio.Lock()
        self._saver = saver

    def get_tuple(self, config: Any) -> Any:
        return self._call("get_tuple", config)

    def list(self, config: Any, **selection: Any) -> Any:
        return self._call("list", config, **selection)

    def get_transcript(self, **arguments: Any) -> Any:
        return self._call("get_transcript", **arguments)

    def put(self, *arguments: Any) -> None:
        self._call("put", *arguments)

    def put_writes(self, *arguments: Any) -> None:
        self._call("put_writes", *arguments)

    def delete_thread(self, thread_id: str) -> None:
        self._call("delete_thread", thread_id)

    def thread_ids(self) -> Any:
        """Return the id of every thread. A host can tell only by listing every checkpoint."""
        configs = [saved.config["configurable"] for saved in self.list(None)]
        return sorted({str(config["thread_id"]) for config in configs})

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if not self._awaits:
            try:
                result = getattr(self._saver, name)(*args, **kwargs)
                return [*result] if name == "list" else result
            except NotImplementedError:
                pass
            except asyncio.InvalidStateError as error:
                kind = type(self._saver).__name__
                raise StorageError(
                    f"This {kind} works only through the event loop that this call is holding. "
                    "Make the call with `await asyncio.to_thread(...)`, or open the same database "
                    "with a saver that is not async."
                ) from error
        work = getattr(self._saver, f"a{name}")(*args, **kwargs)
        return _wait_for(_collected(work) if name == "list" else work)


class OnlyNewest:
    """A host in which each thread has only the newest checkpoint of its root graph."""

    def __init__(self, saver: Any) -> None:
        self._saver = saver

    def list(self, config: Any) -> Any:
        return self._saver.list(address(config["configurable"]["thread_id"], ""), limit=1)


def _is_async_sqlite(saver: Any) -> bool:
    return any(each.__module__ == "langgraph.checkpoint.sqlite.aio" for each in type(saver).__mro__)


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _wait_for(work: Coroutine[Any, Any, Any]) -> Any:
    return in_background(work, copy_context()).result()
