"""Record the calls of a step.

Calls are heard through a LangChain callback handler, which a context variable adds to every call
that the step makes. `nesting` makes spans of them. `record` says which calls are not to be
made, and `stand_ins` gives those their answers.

Listening changes no request. A listener gets the tokens of a model that streams anyway, and those
of a scripted model. No other model is asked to stream, since a server may refuse that, or
leave out the token counts.

Importing LangChain is slow, so this module is imported only when something is about to run.
"""

import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

from lgkit._introspect import is_chat_model
from lgkit.debugger._capture.built_ins import reach_of
from lgkit.debugger._capture.nesting import Nesting, Run
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.readers import what_it_sees
from lgkit.debugger._capture.record import Answer, Parse, Record
from lgkit.debugger._capture.requests import described, repeatable
from lgkit.debugger._capture.stand_ins import wrapped
from lgkit.debugger._capture.stores import recorded_stores
from lgkit.debugger._capture.threads import current_step, followed, handler, own_step, turn_in
from lgkit.debugger._concurrency import Event, Listeners
from lgkit.debugger._log import Address, Log
from lgkit.debugger._secrets import keys_in
from lgkit.debugger._span import Span
from lgkit.models._identity import identity
from lgkit.models._offline import token_listener
from lgkit.models._request_key import digest, key_of_call

_ASKING = ("generate", "agenerate", "stream", "astream")
"""The methods of a chat model that report a call."""


class Stops(Protocol):
    """What may stop a call: the user, or a breakpoint on a tool."""

    def check(self) -> None: ...
    def stops_before(self, tool: str) -> bool: ...
    def hold_before(self, address: Address, call: Span) -> None: ...


class _Step(Nesting):
    """Also asks the record about each call, and passes tokens on."""

    def __init__(
        self,
        log: Log,
        pool: MessagePool,
        record: Record,
        locate: Callable[[], Address],
        listeners: Listeners,
        stops: Stops,
    ) -> None:
        super().__init__(log, pool, locate, stops.check, record.rules.secrets)
        self.pool, self._record, self._listeners, self._stops = pool, record, listeners, stops
        self.answers: dict[UUID, Answer] = {}
        self.is_over = False
        self._call_ids: dict[UUID, str | None] = {}
        """An older LangChain does not tell these to a handler."""
        self._seen: dict[str, dict[str, Any]] = {}
        self._turns: dict[tuple[Any, Address], Iterator[int]] = {}

    @property
    def awaits_a_model(self) -> bool:
        return self._record.awaits_a_model

    def stops_before(self, tool: str) -> bool:
        return self._stops.stops_before(tool)

    def before_tool(
        self, tool: Any, arguments: Any, parse: Parse, options: dict[str, Any]
    ) -> Answer | None:
        """Wait at a breakpoint if there is one, and return the call's answer if it has one."""
        told = {"parent_run_id": getattr(options.get("callbacks"), "parent_run_id", None)}
        name, script = tool.name, self._record.rules.script
        run = self.placed(name, None, told)
        call_id = self._call_ids[options["run_id"]] = options.get("tool_call_id")
        details = {"call_id": call_id, **_place(run)}
        seen = self._seen[name] = self._seen.get(name) or what_it_sees(tool, self._record.given)
        call = Span("tool", name, arguments, details=details | seen)
        # A tool that goes on after a question has begun to act, and may have an agent to finish.
        if not script and (not run.address or self.is_waiting(run.address, call)):
            return None
        answer = self._record.answer(run.address, call, parse, reach_of(tool, arguments))
        if self.stops_before(name) and (answer is None or answer.source):
            self._stops.hold_before(run.address, call)
        if answer:
            self.answers[options["run_id"]] = answer
        return answer

    def begin_tool(self, run_id: UUID, run: Run, arguments: Any, call_id: str | None) -> None:
        answer, call_id = self.answers.pop(run_id, None), self._call_ids.pop(run_id, call_id)
        if answer is None or answer.source:
            details = _place(run.above) | self._seen.get(run.name, {})
            self.begin(run, "tool", arguments, call_id=call_id, **details)
        if answer and run.span:
            run.span.note_source(answer.source)
            if answer.is_repeat:
                run.span.note(is_repeat=True)

    def begin_chat(self, run_id: UUID, run: Run, messages: list[Any], told: dict[str, Any]) -> None:
        prompt, request = list(map(self.pool.kept, messages)), _calling_model()
        call = Span("model", run.name, prompt, details=described(told) | _place(run))
        # A stream reports its call and then goes straight to the model.
        can_be_answered = request is not None and request.method.endswith("generate")
        if request and can_be_answered and self._record.rules.reuse and request.model.cache is None:
            call.note(**_keys(request, messages))
        answer = None
        if can_be_answered and (run.address or self._record.rules.script):
            answer = self._record.answer(run.address, call)
        else:
            self.before_unanswerable(run, call)
        if answer:
            self.answers[run_id] = answer
        if answer is None or answer.source:
            self.begin(run, "model", prompt, **call.details)
        if run.span:
            run.span.note_source(answer.source if answer else None)
        if run.span and request:
            run.span.note_request(request.model, request.keywords)
            run.span.note(**repeatable(request.model, request.keywords))

    def before_unanswerable(self, run: Run, call: Span) -> None:
        if script := self._record.rules.script:
            script.refuse(run.address, call)

    def next_turn(self, pool: Any, address: Address) -> int:
        return next(self._turns.setdefault((pool, address), count()))

    def start_over(self, address: Address) -> None:
        """Hear that a task has failed, and that its retry policy runs it again."""
        self._turns = {key: turns for key, turns in self._turns.copy().items() if key[1] != address}
        self._record.start_over(address)

    def before_store(self, run: Run, arguments: Any) -> Answer | None:
        script, call = self._record.rules.script, Span("store", run.name, arguments)
        call.note(**_place(run))
        self.begin(run, "store", arguments, time=time.time(), **call.details)
        answer = script.answer(run.address, call, "world") if script else None
        if answer and run.span:
            run.span.note_source(answer.source)
        return answer

    def leave(self, run_id: UUID, result: Any = None, error: BaseException | None = None) -> None:
        span = (run := self.runs.get(run_id)) and run.span
        super().leave(run_id, result, error)
        if span and span.status == "failed" and span.kind in ("tool", "agent"):
            self._record.after_failure(span)

    def leave_with_reply(self, run_id: UUID, reply: BaseMessage, is_whole: bool) -> None:
        span = (run := self.runs.get(run_id)) and run.span
        if span and not is_whole:
            span.note(request=None)  # It cannot answer for an equal request.
        # That is how LangChain marks a reply from its cache.
        if span and (getattr(reply, "usage_metadata", None) or {}).get("total_cost") == 0:
            span.note_source(span.source or "cache")
        self.leave(run_id, reply)

    def leave_with_refusal(self, run_id: UUID, error: BaseException) -> None:
        if (run := self.runs.get(run_id)) and run.span and run.span.request:
            model, keywords = run.span.request
            keys = keys_in({**vars(model), **keywords})
            self._record.rules.keys.update(key for key in keys if key and key in str(error))
        self.leave(run_id, error=error)

    def token(self, run_id: UUID, text: str, message_id: str) -> None:
        if text and (run := self.runs.get(run_id)) and run.address:
            self._listeners.tell(Event("token", run.address[0][0], text, message_id))


def _place(run: Run | None) -> dict[str, str]:
    """Return what tells a call from equal ones beside it.

    Its `seat` tells its task from the others of the step, and its job from the others of a `batch`
    or a thread pool. Unlike an id, that is the same on a fork. It may also be `under` a tool,
    which is named by the model's id for that call.
    """
    turn = run and turn_in(run.address)
    paths, under = [f"job {turn}" if turn else ""], None
    while run:
        paths += [
            str(run.metadata.get("langgraph_path", "")),
            f"job {run.turn}" if run.turn else "",
        ]
        under, run = under or (run.span and run.span.call_id), run.above
    seat = {"seat": digest([*filter(None, dict.fromkeys(paths))])[:8]}
    return seat | ({"under": under} if under else {})


class _Handler(BaseCallbackHandler):
    """Passes what LangChain reports to the step of the calling context.

    There is one handler for the process, and it holds nothing. So a run that lasts for many steps
    may keep it, and LangChain, which adds no handler that a run has, reports each call once.
    """

    run_inline = True

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **told: Any) -> None:
        if step := current_step():
            step.enter_chain(run_id, str(told.get("name") or ""), inputs, told)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if step := current_step():
            step.leave(run_id, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if step := current_step():
            step.leave(run_id, error=error)

    on_retriever_start = on_chain_start  # type: ignore[assignment]
    on_retriever_end = on_tool_end = on_chain_end  # type: ignore[assignment]
    on_retriever_error = on_tool_error = on_chain_error

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **told: Any) -> None:
        if not (step := current_step()):
            return
        heard = getattr(told.get("response"), "generations", None) or [[]]
        if isinstance(error, GeneratorExit) and heard[0] and hasattr(heard[0][0], "message"):
            # The caller has left a stream, and the part that it read is the reply.
            step.leave_with_reply(run_id, message_chunk_to_message(heard[0][0].message), False)
        else:
            step.leave_with_refusal(run_id, error)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **told: Any
    ) -> None:
        if step := current_step():
            run = step.enter(run_id, _model_name(serialized, told), None, told)
            step.begin_chat(run_id, run, messages[0], told)

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **told: Any
    ) -> None:
        if step := current_step():
            run = step.enter(run_id, _model_name(serialized, told), None, told)
            step.before_unanswerable(run, Span("model", run.name, prompts[0]))
            step.begin(run, "model", prompts[0], **described(told))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if step := current_step():
            message_id = getattr(getattr(chunk, "message", None), "id", None) or str(run_id)
            step.token(run_id, chunk.text if chunk else token, message_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if step := current_step():
            reply = response.generations[0][0]
            if isinstance(reply, ChatGeneration):
                step.leave_with_reply(run_id, reply.message, len(response.generations[0]) == 1)
            else:
                step.leave(run_id, reply.text)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **told: Any) -> None:
        if step := current_step():
            given = input_str if told.get("inputs") is None else step.pool.held(told["inputs"])
            run = step.enter(run_id, (serialized or {}).get("name", "tool"), None, told)
            step.begin_tool(run_id, run, given, told.get("tool_call_id"))


def _model_name(serialized: Any, told: Mapping[str, Any]) -> str:
    named = (told.get("metadata") or {}).get("ls_model_name")
    return str(named or told.get("name") or (serialized or {}).get("name") or "model")


class _Request(NamedTuple):
    model: Any
    keywords: dict[str, Any]
    method: str


def _keys(request: _Request, messages: list[Any]) -> dict[str, str]:
    """Return what equal requests share: with the server, and as the first release had it."""
    key = key_of_call(request.model, messages, request.keywords)
    return {"request": digest([key, identity(request.model)])[:24], "first_key": key}


def _calling_model() -> _Request | None:
    """Return the chat model that is reporting a call, and the keywords that it was given.

    LangChain tells a handler neither, so they are read from the method that is calling.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name in _ASKING and is_chat_model(frame.f_locals.get("self")):
            given = frame.f_locals
            stop = {"stop": given["stop"]} if given.get("stop") else {}
            return _Request(given["self"], given.get("kwargs", {}) | stop, frame.f_code.co_name)
    return None


_HANDLER = _Handler()
register_configure_hook(handler, inheritable=True)


@contextmanager
def recording_calls(
    log: Log,
    pool: MessagePool,
    record: Record,
    locate: Callable[[], Address],
    listeners: Listeners,
    stops: Stops,
) -> Iterator[Nesting]:
    """Record the calls made in this context, and have `record` answer those that it can.

    The context must be the step's own copy, since nothing is taken out of it again.
    """
    step = _Step(log, pool, record, locate, listeners, stops)
    own_step.set(step)
    handler.set(_HANDLER)
    token_listener.set(step.token if listeners else None)
    try:
        with wrapped.applied(), recorded_stores.applied(), followed.applied():
            yield step
    finally:
        step.is_over = True
    step.finish()
