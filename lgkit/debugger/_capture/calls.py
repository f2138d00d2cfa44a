"""Watch the model and tool calls of a step, and answer a repeated request from the record."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, Generation, LLMResult
from langchain_core.tracers.context import register_configure_hook

from lgkit.debugger._capture.log import Address, Call, Log, MessagePool
from lgkit.debugger._capture.output import SharedPatch, headline, is_signal
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._concurrency import Event, Listeners
from lgkit.models._request_key import cache_key


class _Started(NamedTuple):
    address: Address
    kind: str
    name: str
    input: Any
    time: float


class _Watcher(BaseCallbackHandler):
    run_inline = True

    def __init__(
        self, log: Log, book: MessagePool, locate: Callable[[], Address], listeners: Listeners
    ) -> None:
        self.book = book
        self.reused_usage: dict[str | None, Any] = {}
        """By the id of each reply that came from the record."""
        self._log, self._locate, self._listeners = log, locate, listeners
        self._started: dict[UUID, _Started] = {}

    def _start(self, run_id: UUID, kind: str, name: str, input: Any) -> None:
        if address := self._locate():
            self._started[run_id] = _Started(address, kind, name, input, time.perf_counter())

    def _end(self, run_id: UUID, output: Any, tokens: int = 0, reused: bool = False) -> None:
        if started := self._started.pop(run_id, None):
            address, kind, name, input, began = started
            seconds = time.perf_counter() - began
            call = Call(None, "", kind, name, input, output, tokens, seconds, reused)
            self._log.calls.append((address, call))

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **rest: Any
    ) -> None:
        prompt = [self.book.kept(message) for message in messages[0]]
        self._start(run_id, "model", _model_name(serialized, rest), prompt)

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **rest: Any
    ) -> None:
        self._start(run_id, "model", _model_name(serialized, rest), prompts[0])

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        started, text = self._started.get(run_id), chunk.text if chunk else token
        if started and text:
            message_id = getattr(getattr(chunk, "message", None), "id", None) or str(run_id)
            self._listeners.tell(Event("token", started.address[0][0], text, message_id))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = response.generations[0][0]
        if not isinstance(reply, ChatGeneration):
            self._end(run_id, reply.text)
        elif reply.message.id in self.reused_usage:
            if usage := self.reused_usage[reply.message.id]:
                # LangChain adds a cost to a cached reply, which would show as a difference.
                vars(reply.message)["usage_metadata"] = usage
            self._end(run_id, self.book.kept(reply.message), reused=True)
        else:
            usage = getattr(reply.message, "usage_metadata", None) or {}
            self._end(run_id, self.book.kept(reply.message), usage.get("total_tokens", 0))

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **rest: Any) -> None:
        given = input_str if rest.get("inputs") is None else copied(rest["inputs"])
        self._start(run_id, "tool", (serialized or {}).get("name", "tool"), given)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, copied(output.content if isinstance(output, ToolMessage) else output))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, headline(error))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not is_signal(error):
            self._end(run_id, headline(error))


class _StreamingWatcher(_Watcher):
    """With these two methods on a handler, a plain `invoke` of a model streams its tokens."""

    def tap_output_iter(self, run_id: UUID, output: Any) -> Any:
        return output

    def tap_output_aiter(self, run_id: UUID, output: Any) -> Any:
        return output


def _model_name(serialized: Any, rest: dict[str, Any]) -> str:
    named = (rest.get("metadata") or {}).get("ls_model_name")
    return str(named or rest.get("name") or (serialized or {}).get("name") or "model")


_watcher: ContextVar[_Watcher | None] = ContextVar("lgkit_watcher", default=None)
register_configure_hook(_watcher, inheritable=True)


class _Reuse(BaseCache):
    """LangChain has one cache for the process, so this one passes on what is not its business."""

    def __init__(self, usual: BaseCache | None) -> None:
        self.usual = usual

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        watcher, key = _request(prompt, llm_string)
        if watcher is None or key not in watcher.book.replies:
            return self.usual.lookup(prompt, llm_string) if self.usual else None
        replies = [message.model_copy(deep=True) for message in watcher.book.replies[key]]
        for reply in replies:
            # With its old id, a reducer would take the reply for an edit of the earlier one.
            reply.id = str(uuid4())
            watcher.reused_usage[reply.id] = copied(getattr(reply, "usage_metadata", None))
        return [ChatGeneration(message=reply) for reply in replies]

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        watcher, key = _request(prompt, llm_string)
        if watcher is not None:
            replies = [each.message for each in return_val if isinstance(each, ChatGeneration)]
            watcher.book.remember(key, replies)
        if self.usual:
            self.usual.update(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        if self.usual:
            self.usual.clear(**kwargs)


def _request(prompt: str, llm_string: str) -> tuple[_Watcher | None, str]:
    watcher = _watcher.get()
    # A chat model's prompt is a JSON list of messages. Other models are not reused.
    if watcher is None or not watcher.book.reuse or not prompt.startswith('[{"lc"'):
        return None, ""
    return watcher, cache_key(prompt, llm_string)


def _install() -> None:
    if not isinstance(usual := get_llm_cache(), _Reuse):
        set_llm_cache(_Reuse(usual))


def _remove() -> None:
    if isinstance(cache := get_llm_cache(), _Reuse):
        set_llm_cache(cache.usual)


_reusing = SharedPatch(_install, _remove)


@contextmanager
def watching(
    log: Log, book: MessagePool, locate: Callable[[], Address], listeners: Listeners
) -> Iterator[None]:
    """Record the calls made in a flight's own context. Models stream only if somebody listens."""
    kind = _StreamingWatcher if listeners else _Watcher
    _watcher.set(kind(log, book, locate, listeners))
    with _reusing.applied() if book.reuse else nullcontext():
        yield
