"""Record the model and tool calls of a step.

Calls are heard through a LangChain callback handler, which a context variable adds to every call
that the step makes. With `reuse_calls`, `reuse` answers those that the record has a reply to.

Listening changes no request. A listener gets the tokens of a model that streams anyway, and those
of a scripted model. No other model is asked to stream, since a server may refuse that, or
leave out the token counts.

Importing LangChain is slow, so this module is imported only when something is about to run.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from lgkit._abandoning import is_abandoned
from lgkit.debugger._capture.ledger import Asker
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.reuse import Reuse, reusing
from lgkit.debugger._capture.tracebacks import headline, is_signal
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._concurrency import Event, Listeners
from lgkit.debugger._log import Address, Call, Log
from lgkit.models._offline import token_listener
from lgkit.models._request_key import digest


class _Started(NamedTuple):
    """A call that is under way."""

    address: Address
    kind: str
    name: str
    input: Any
    time: float
    metadata: Mapping[str, Any]


class _Step:
    """Adds each call of one step to its log when the call ends, and passes tokens on."""

    def __init__(
        self, log: Log, pool: MessagePool, locate: Callable[[], Address], listeners: Listeners
    ) -> None:
        self.pool = pool
        self.reuse = Reuse(pool, self._asker_of) if pool.reuse else None
        self._log, self._locate, self._listeners = log, locate, listeners
        self._started: dict[UUID, _Started] = {}
        self._addresses: dict[UUID | None, Address] = {}
        """The task that each chain, retriever or call under way is part of, by LangChain's id."""
        self._paths: dict[str, str] = {}
        """By task id, what tells a task from the others that were sent to the same node."""

    def enter(self, run_id: UUID, parent_run_id: UUID | None) -> Address:
        """Note and return the address of a run of LangChain's that is starting.

        A backend may read the address from the ambient config. A runnable that is given its own
        `metadata` or `configurable` replaces that for all it calls, so the run above is asked too.
        """
        address, above = self._locate(), self._addresses.get(parent_run_id, ())
        if above and address[:1] != above[:1]:
            address = above
        elif address and self.reuse:
            metadata = (var_child_runnable_config.get() or {}).get("metadata") or {}
            self._paths.setdefault(address[-1][1], _path_in(metadata))
        self._addresses[run_id] = address
        return address

    def leave(self, run_id: UUID) -> None:
        self._addresses.pop(run_id, None)

    def start(self, run_id: UUID, kind: str, name: str, input: Any, rest: dict[str, Any]) -> None:
        """Note that a call has begun. `rest` is the other arguments of LangChain's callback."""
        if address := self.enter(run_id, rest.get("parent_run_id")):
            began, metadata = time.perf_counter(), rest.get("metadata") or {}
            self._started[run_id] = _Started(address, kind, name, input, began, metadata)

    def token(self, run_id: UUID, text: str, message_id: str) -> None:
        if text and (started := self._started.get(run_id)):
            self._listeners.tell(Event("token", started.address[0][0], text, message_id))

    def end(self, run_id: UUID, output: Any, tokens: int = 0, reused: bool = False) -> None:
        self.leave(run_id)
        if (started := self._started.pop(run_id, None)) and not is_abandoned.get()():
            address, kind, name, input, began, _ = started
            seconds = time.perf_counter() - began
            call = Call(None, "", kind, name, input, output, tokens, seconds, reused)
            self._log.add_call(address, call)

    def end_with_reply(self, run_id: UUID, reply: BaseMessage) -> None:
        if self.reuse and self.reuse.recognise(reply):
            self.end(run_id, self.pool.kept(reply), reused=True)
        else:
            usage = getattr(reply, "usage_metadata", None) or {}
            self.end(run_id, self.pool.kept(reply), usage.get("total_tokens", 0))

    def _asker_of(self, run_id: UUID) -> Asker | None:
        if (started := self._started.get(run_id)) is None:
            return None
        # An address leaves out called tasks and those of the other runtime. The metadata has them.
        innermost = str(started.metadata.get("langgraph_checkpoint_ns", "")).rpartition(":")[2]
        tasks = dict.fromkeys([*(task_id for _, task_id in started.address), innermost])
        seat = [self._paths.get(task_id) or node for node, task_id in started.address]
        seat.append(_path_in(started.metadata))
        return Asker(tuple(filter(None, tasks)), digest(seat)[:8])


def _path_in(metadata: Mapping[str, Any]) -> str:
    return str(metadata.get("langgraph_path", ""))


_step: ContextVar[_Step | None] = ContextVar("lgkit_recorded_step", default=None)


class _Handler(BaseCallbackHandler):
    """Passes what LangChain reports to the step of the calling context.

    There is one handler for the process, and it holds nothing. So a run that lasts for many steps
    may keep it, and LangChain, which adds no handler that a run has, reports each call once.
    """

    run_inline = True

    def on_chain_start(self, *_: Any, run_id: UUID, **rest: Any) -> None:
        if step := _step.get():
            step.enter(run_id, rest.get("parent_run_id"))

    def on_chain_end(self, *_: Any, run_id: UUID, **rest: Any) -> None:
        if step := _step.get():
            step.leave(run_id)

    on_retriever_start = on_chain_start
    on_chain_error = on_retriever_end = on_retriever_error = on_chain_end

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **rest: Any
    ) -> None:
        if step := _step.get():
            name, prompt = _model_name(serialized, rest), list(map(step.pool.kept, messages[0]))
            step.start(run_id, "model", name, prompt, rest)

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **rest: Any
    ) -> None:
        if step := _step.get():
            name = _model_name(serialized, rest)
            step.start(run_id, "model", name, prompts[0], rest)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if step := _step.get():
            message_id = getattr(getattr(chunk, "message", None), "id", None) or str(run_id)
            step.token(run_id, chunk.text if chunk else token, message_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if step := _step.get():
            reply = response.generations[0][0]
            if isinstance(reply, ChatGeneration):
                step.end_with_reply(run_id, reply.message)
            else:
                step.end(run_id, reply.text)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if step := _step.get():
            step.end(run_id, headline(error))

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **rest: Any) -> None:
        if step := _step.get():
            given = input_str if rest.get("inputs") is None else copied(rest["inputs"])
            name = (serialized or {}).get("name", "tool")
            step.start(run_id, "tool", name, given, rest)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if step := _step.get():
            step.end(run_id, copied(output.content if isinstance(output, ToolMessage) else output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (step := _step.get()) and not is_signal(error):
            step.end(run_id, headline(error))


def _model_name(serialized: Any, rest: dict[str, Any]) -> str:
    named = (rest.get("metadata") or {}).get("ls_model_name")
    return str(named or rest.get("name") or (serialized or {}).get("name") or "model")


_HANDLER = _Handler()
_added: ContextVar[_Handler | None] = ContextVar("lgkit_call_handler", default=None)
register_configure_hook(_added, inheritable=True)


@contextmanager
def recording_calls(
    log: Log, pool: MessagePool, locate: Callable[[], Address], listeners: Listeners
) -> Iterator[None]:
    """Record the calls made in this context.

    The context must be the step's own copy, since nothing is taken out of it again.
    """
    step = _Step(log, pool, locate, listeners)
    _step.set(step)
    _added.set(_HANDLER)
    token_listener.set(step.token if listeners else None)
    with reusing(step.reuse):
        yield
