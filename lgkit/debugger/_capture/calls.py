"""Record the calls of a step.

Calls are heard through a LangChain callback handler, which a context variable adds to every call
that the step makes. `nesting` makes spans of them.

Listening changes no request. A listener gets the tokens of a model that streams anyway, and those
of a scripted model. No other model is asked to stream, since a server may refuse that, or
leave out the token counts.

Importing LangChain is slow, so this module is imported only when something is about to run.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

from lgkit._introspect import is_chat_model
from lgkit.debugger._capture.ledger import Asker
from lgkit.debugger._capture.nesting import Nesting
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.requests import described, repeatable
from lgkit.debugger._capture.reuse import Reuse, reusing
from lgkit.debugger._concurrency import Event, Listeners
from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import usage_of
from lgkit.models._offline import token_listener
from lgkit.models._request_key import digest

_ASKING = ("generate", "agenerate", "stream", "astream")
"""The methods of a chat model that report a call."""


class _Step(Nesting):
    """Also passes tokens on."""

    def __init__(
        self, log: Log, pool: MessagePool, locate: Callable[[], Address], listeners: Listeners
    ) -> None:
        super().__init__(log, pool, locate)
        self.pool, self._listeners = pool, listeners
        self.reuse = Reuse(pool, self._asker_of) if pool.reuse else None

    def token(self, run_id: UUID, text: str, message_id: str) -> None:
        if text and (run := self.runs.get(run_id)) and run.address:
            self._listeners.tell(Event("token", run.address[0][0], text, message_id))

    def leave_with_reply(self, run_id: UUID, reply: BaseMessage) -> None:
        is_reused = self.reuse and self.reuse.recognise(reply)
        if (run := self.runs.get(run_id)) and run.span:
            run.span.usage, run.span.source = usage_of(reply), "record" if is_reused else None
        self.leave(run_id, reply)

    def _asker_of(self, run_id: UUID) -> Asker | None:
        run = self.runs.get(run_id)
        if run is None or not run.address:
            return None
        # An address leaves out called tasks and those of the other runtime. The metadata has them.
        innermost = run.namespace.rpartition(":")[2]
        tasks = dict.fromkeys([*(task_id for _, task_id in run.address), innermost])
        seat, above = [], run
        while above:
            seat.append(str(above.metadata.get("langgraph_path", "")))
            above = above.above  # type: ignore[assignment]
        return Asker(tuple(filter(None, tasks)), digest([*filter(None, dict.fromkeys(seat))])[:8])


_step: ContextVar[_Step | None] = ContextVar("lgkit_recorded_step", default=None)


class _Handler(BaseCallbackHandler):
    """Passes what LangChain reports to the step of the calling context.

    There is one handler for the process, and it holds nothing. So a run that lasts for many steps
    may keep it, and LangChain, which adds no handler that a run has, reports each call once.
    """

    run_inline = True

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **told: Any) -> None:
        if step := _step.get():
            step.enter_chain(run_id, str(told.get("name") or ""), inputs, told)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if step := _step.get():
            step.leave(run_id, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if step := _step.get():
            step.leave(run_id, error=error)

    on_retriever_start = on_chain_start  # type: ignore[assignment]
    on_retriever_end = on_tool_end = on_chain_end  # type: ignore[assignment]
    on_retriever_error = on_tool_error = on_llm_error = on_chain_error

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **told: Any
    ) -> None:
        if step := _step.get():
            run = step.enter(run_id, _model_name(serialized, told), None, told)
            step.begin(run, "model", list(map(step.pool.kept, messages[0])), **described(told))
            if run.span:
                run.span.request = request = _calling_model()
                run.span.details |= repeatable(*request) if request else {}

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **told: Any
    ) -> None:
        if step := _step.get():
            run = step.enter(run_id, _model_name(serialized, told), None, told)
            step.begin(run, "model", prompts[0], **described(told))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if step := _step.get():
            message_id = getattr(getattr(chunk, "message", None), "id", None) or str(run_id)
            step.token(run_id, chunk.text if chunk else token, message_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if step := _step.get():
            reply = response.generations[0][0]
            if isinstance(reply, ChatGeneration):
                step.leave_with_reply(run_id, reply.message)
            else:
                step.leave(run_id, reply.text)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **told: Any) -> None:
        if step := _step.get():
            given = input_str if told.get("inputs") is None else step.pool.held(told["inputs"])
            run = step.enter(run_id, (serialized or {}).get("name", "tool"), None, told)
            step.begin(run, "tool", given, call_id=told.get("tool_call_id"))


def _model_name(serialized: Any, told: Mapping[str, Any]) -> str:
    named = (told.get("metadata") or {}).get("ls_model_name")
    return str(named or told.get("name") or (serialized or {}).get("name") or "model")


def _calling_model() -> tuple[Any, dict[str, Any]] | None:
    """Return the chat model that is reporting a call, and the keywords that it was given.

    LangChain tells a handler neither, so they are read from the method that is calling.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name in _ASKING and is_chat_model(frame.f_locals.get("self")):
            given = frame.f_locals
            stop = {"stop": given["stop"]} if given.get("stop") else {}
            return given["self"], {**given.get("kwargs", {}), **stop}
    return None


_HANDLER = _Handler()
_added: ContextVar[_Handler | None] = ContextVar("lgkit_call_handler", default=None)
register_configure_hook(_added, inheritable=True)


@contextmanager
def recording_calls(
    log: Log, pool: MessagePool, locate: Callable[[], Address], listeners: Listeners
) -> Iterator[Nesting]:
    """Record the calls made in this context.

    The context must be the step's own copy, since nothing is taken out of it again.
    """
    step = _Step(log, pool, locate, listeners)
    _step.set(step)
    _added.set(_HANDLER)
    token_listener.set(step.token if listeners else None)
    with reusing(step.reuse):
        yield step
    step.finish()
