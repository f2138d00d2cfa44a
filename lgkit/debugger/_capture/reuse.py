"""Answer a step's model requests from the record, through LangChain's model cache.

This module tells which request is being made, and by whom. `ledger` decides which reply it gets.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from uuid import UUID, uuid4

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, Generation

from lgkit._abandoning import is_abandoned
from lgkit._introspect import is_chat_model
from lgkit.debugger._capture.ledger import Asker, Ledger
from lgkit.debugger._capture.output import SharedPatch
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._changes.diff import copied
from lgkit.models._identity import identity
from lgkit.models._request_key import cache_key, digest


class Reuse:
    """Looks up and records the replies of one try at a step.

    Args:
        pool: Holds the replies.
        asker_of: Given LangChain's id for a call under way, returns the task that makes it.
    """

    def __init__(self, pool: MessagePool, asker_of: Callable[[UUID], Asker | None]) -> None:
        self._pool, self._asker_of = pool, asker_of
        self._ledger = Ledger(pool.record)
        self._usage: dict[str | None, Any] = {}
        """The original token counts of each reply that came from the record, by its id."""

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        request = self._request(prompt, llm_string)
        if (recorded := request and self._ledger.take(*request)) is None:
            return None
        replies = [message.model_copy(deep=True) for message in recorded]
        for reply in replies:
            # With its old id, a reducer would take the reply for an edit of the earlier one.
            reply.id = str(uuid4())
            self._usage[reply.id] = copied(getattr(reply, "usage_metadata", None))
        return [ChatGeneration(message=reply) for reply in replies]

    def update(self, prompt: str, llm_string: str, replies: Sequence[Generation]) -> None:
        if not is_abandoned.get()() and (request := self._request(prompt, llm_string)):
            key, _, asker = request
            messages = (each.message for each in replies if isinstance(each, ChatGeneration))
            self._ledger.add(key, asker, list(map(self._pool.kept, messages)))

    def recognise(self, reply: BaseMessage) -> bool:
        """Tell whether a reply came from the record, and if so put its token counts back.

        LangChain adds a cost to a cached reply, which would show as a difference.
        """
        if usage := self._usage.get(reply.id):
            vars(reply)["usage_metadata"] = usage
        return reply.id in self._usage

    def _request(self, prompt: str, llm_string: str) -> tuple[str, str, Asker] | None:
        """Return the request's key, that key without the server, and the task that asks."""
        # A chat model's prompt is a JSON list of messages. Other models are not reused.
        calling = _calling_model() if prompt.startswith('[{"lc"') else None
        if calling is None or (asker := self._asker_of(calling[1])) is None:
            return None
        key = cache_key(prompt, llm_string)
        return digest([key, identity(calling[0])]), key, asker


def _calling_model() -> tuple[Any, UUID] | None:
    """Return the chat model that is asking its cache, and LangChain's id for the call.

    LangChain tells a cache neither. What it does tell may lack the server and even the model's
    name, so they are read from the method that is calling.
    """
    frame = inspect.currentframe()
    while frame and "run_manager" not in frame.f_code.co_varnames:
        frame = frame.f_back
    variables = frame.f_locals if frame else {}
    model, manager = variables.get("self"), variables.get("run_manager")
    return (model, manager.run_id) if manager and is_chat_model(model) else None


_reuse: ContextVar[Reuse | None] = ContextVar("lgkit_reuse", default=None)


class _Cache(BaseCache):
    """Answers for the step that is calling.

    LangChain has one cache for the process, so any other request goes to the user's own, `usual`.
    The async methods do not go to a thread, as by default, where the model would be out of sight.
    """

    def __init__(self, usual: BaseCache | None) -> None:
        self.usual = usual

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        found = (reuse := _reuse.get()) and reuse.lookup(prompt, llm_string)
        return found or (self.usual.lookup(prompt, llm_string) if self.usual else None)

    async def alookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        found = (reuse := _reuse.get()) and reuse.lookup(prompt, llm_string)
        return found or (await self.usual.alookup(prompt, llm_string) if self.usual else None)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if reuse := _reuse.get():
            reuse.update(prompt, llm_string, return_val)
        if self.usual:
            self.usual.update(prompt, llm_string, return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if reuse := _reuse.get():
            reuse.update(prompt, llm_string, return_val)
        if self.usual:
            await self.usual.aupdate(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        if self.usual:
            self.usual.clear(**kwargs)


def _install() -> None:
    if not isinstance(usual := get_llm_cache(), _Cache):
        set_llm_cache(_Cache(usual))


def _remove() -> None:
    if isinstance(cache := get_llm_cache(), _Cache):
        set_llm_cache(cache.usual)


_installed = SharedPatch(_install, _remove)


@contextmanager
def reusing(reuse: Reuse | None) -> Iterator[None]:
    """Have `reuse` answer the requests made in this context, or with None let all go through."""
    _reuse.set(reuse)
    with _installed.applied() if reuse else nullcontext():
        yield
