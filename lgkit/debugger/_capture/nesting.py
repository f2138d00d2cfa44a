"""Turn what LangChain reports of one try at a step into nested spans.

LangChain reports every *run*: a graph, a node, a chain, a model or a tool, each with the run that
it is part of. Only some runs have a span. A graph's run is known by the nodes that start within it.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from lgkit._abandoning import is_abandoned
from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._capture.raised import noted
from lgkit.debugger._capture.threads import stray_origin
from lgkit.debugger._capture.tracebacks import headline, is_signal
from lgkit.debugger._log import Address, Log
from lgkit.debugger._secrets import without_secrets
from lgkit.debugger._span import Kind, Span, Status

_UNNAMED = ("LangGraph", "lgkit", "")
_NO_SUCH_TOOL = "is not a valid tool"
"""What the tool nodes of both runtimes tell a model that has made a name up."""


@dataclass(eq=False, slots=True)
class Run:
    """A run that is under way.

    Attributes:
        above: The run that it is part of, if that began in this try.
        address: The task that it is part of. Empty for the outermost graph.
        metadata: LangChain's, which names the innermost task of either runtime.
        name: LangChain's name for it.
        input: What it was given.
        start: On the step's clock.
        turn: Tells it from others that its task has started on threads of their own.
        span: Its span, if it has one.
        failures: The tools and agents within it that have failed, and that nothing has caught yet.
    """

    above: "Run | None"
    address: Address
    metadata: Mapping[str, Any]
    name: str
    input: Any
    start: float
    turn: int | None = None
    span: Span | None = None
    failures: list[tuple[Address, Span]] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return str(self.metadata.get("langgraph_checkpoint_ns", ""))

    def nearest(self) -> "Run | None":
        """Return itself or else the nearest run above, whichever first has a span."""
        run: Run | None = self
        while run is not None and run.span is None:
            run = run.above
        return run


class Nesting:
    """Adds the spans of one try at a step to its log.

    Args:
        log: The step's log, which has the spans of its earlier tries.
        pool: Keeps messages.
        locate: Returns the address of the task that is calling.
        check: Raises if the step was abandoned, so that a late node calls no further model or tool.
        secrets: Returns the texts that an error must not quote.
    """

    def __init__(
        self,
        log: Log,
        pool: MessagePool,
        locate: Callable[[], Address],
        check: Callable[[], None],
        secrets: Callable[[], tuple[str, ...]],
    ) -> None:
        self._log, self._pool, self._locate, self._secrets = log, pool, locate, secrets
        self._check, self._lock = check, threading.Lock()
        self.runs: dict[UUID | None, Run] = {}
        self._origin = time.perf_counter() - max(
            [log.paused_at or 0.0, *(s.end for _, s in log.spans)]
        )
        self._uncaught: list[tuple[Address, Span]] = []
        self._waiting: dict[tuple[Any, ...], list[Span]] = {}
        for address, span in log.spans:
            if span.status in ("interrupted", "running") and not span.is_left:
                span.interrupt()
                self._waiting.setdefault(_identity(address, span), []).append(span)

    def now(self) -> float:
        return time.perf_counter() - self._origin

    def locate(self) -> Address:
        """Return the address of the task that is calling, or that started the calling thread."""
        origin = stray_origin()
        return self._locate() or (origin.address if origin else ())

    def skip(self, seconds: float) -> None:
        """Take from the clock a time for which the step was held."""
        self._origin += seconds

    def enter(self, run_id: UUID, name: str, input: Any, told: Mapping[str, Any]) -> Run:
        """Note a run that is starting. `told` is the other arguments of LangChain's callback."""
        run = self.runs[run_id] = self.placed(name, input, told)
        return run

    def is_waiting(self, address: Address, call: Span) -> bool:
        """Tell whether a call is the repeat of one that a question or a fork has interrupted."""
        return bool(self._waiting.get(_identity(address, call)))

    def placed(self, name: str, input: Any, told: Mapping[str, Any]) -> Run:
        self._check()
        address, origin = self.locate(), None if told.get("parent_run_id") else stray_origin()
        above = self.runs.get(origin.run_id if origin else told.get("parent_run_id"))
        # A runnable that is given a config of its own may hide the task from all that it calls.
        if above and above.address and address[:1] != above.address[:1]:
            address = above.address
        turn = origin.turn if origin else None
        return Run(above, address, told.get("metadata") or {}, name, input, self.now(), turn)

    def enter_chain(self, run_id: UUID, name: str, input: Any, told: Mapping[str, Any]) -> None:
        run = self.enter(run_id, name, input, told)
        above, path = run.above, run.metadata.get("langgraph_path") or ()
        if path and path[-1] is True:
            if above is None or above.namespace != run.namespace:
                self.begin(run, "task", self._pool.held(input), namespace=run.namespace)
        elif above and _is_node(told):
            namespace, _, task = run.namespace.rpartition("|")
            if run.address == above.address:  # lgkit reports a node from outside its task.
                run.address = (*run.address, (name, task.rpartition(":")[2]))
            with self._lock:  # A graph's first nodes may start side by side.
                if above.span is None:
                    self._begin_agent(above, namespace)

    def _begin_agent(self, run: Run, namespace: str) -> None:
        if run.address and run.name in _UNNAMED:
            caller = run.above and run.above.nearest()
            is_called = caller and caller.address == run.address
            run.name = caller.name if caller and is_called else run.address[-1][0]
        if run.address:
            told = {"namespace": namespace} | ({"turn": run.turn} if run.turn else {})
            self.begin(run, "agent", self._pool.held(run.input, whole=False), **told)

    def begin(self, run: Run, kind: Kind, input: Any, **details: Any) -> None:
        """Give a run its span: a new one, or the one that a question interrupted."""
        if not run.address or is_abandoned.get()():
            return
        outer = run.above and run.above.nearest()
        parent = outer.span.id if outer and outer.span else None
        span = Span(kind, run.name, input, parent, start=run.start, details=details)
        if waiting := self._waiting.get(_identity(run.address, span)):
            span = waiting.pop(0)
            span.resume(parent)
        else:
            self._log.add_span(run.address, span)
        run.span = span

    def leave(self, run_id: UUID, result: Any = None, error: BaseException | None = None) -> None:
        """Note that a run has ended, with a result or an error."""
        run = self.runs.pop(run_id, None)
        if run is None or is_abandoned.get()():
            return
        status = _status(result, error)
        if span := run.span:
            fault = error and status == "failed" and headline(error, self._secrets())
            kept = fault or self._held(run, result)
            span.finish(status, kept, self.now())
            if error and span.kind != "agent":
                self._note_ending(span, error)
        elif error is None and run.address:
            self._note_unknown_tools(run, result)
        if status != "failed":
            self._notice_caught(run.failures)
            return
        blames_itself = span is not None and span.kind in ("tool", "agent")
        failures = [(run.address, span)] if span and blames_itself else run.failures
        is_inside = run.above and run.above.address
        (run.above.failures if run.above and is_inside else self._uncaught).extend(failures)

    def finish(self) -> None:
        """Note that the try has ended without an error, so any that came up was caught."""
        self._notice_caught(self._uncaught)

    def _note_ending(self, span: Span, error: BaseException) -> None:
        """Keep what it takes to end the call in the same way without making it."""
        if span.status == "failed":
            span.note(raised=noted(error, self._secrets()))
        elif span.kind == "tool" and span.status == "interrupted" and is_signal(error):
            asked = next((each for each in error.args if isinstance(each, list | tuple)), ())
            known = {(id, preview(value)) for id, value in span.questions}
            new = [(q.id, q.value) for q in asked if (q.id, preview(q.value)) not in known]
            span.note_questions([*span.questions, *self._pool.held(new)])

    def _held(self, run: Run, result: Any) -> Any:
        return self._pool.held(result, whole=not (run.span and run.span.kind == "agent"))

    def _note_unknown_tools(self, run: Run, result: Any) -> None:
        """A tool node answers the call of a tool that it lacks, and starts no run for it."""
        if run.above and run.above.namespace == run.namespace:
            return  # Only the node itself counts, and not each chain within it.
        messages = result.get("messages") if isinstance(result, dict) else None
        is_a_graph = isinstance(messages, list) and any(map(_is_request, messages))
        for message in messages if isinstance(messages, list) and not is_a_graph else ():
            if _is_refusal(message) and _NO_SUCH_TOOL in str(message.content):
                call = Run(run, run.address, {}, str(message.name), {}, self.now())
                self.begin(call, "tool", {}, call_id=message.tool_call_id)
                if span := call.span:
                    span.finish("failed", self._pool.kept(message), call.start)
                    run.failures.append((run.address, span))

    def _notice_caught(self, failures: list[tuple[Address, Span]]) -> None:
        for address, span in failures:
            span.note(caught=True)
            what = "sub-agent" if span.kind == "agent" else "tool"
            said = span.output if isinstance(span.output, str) else preview(span.output)
            said = without_secrets(said, self._secrets())
            message = (
                f"The {what} {span.name!r} failed, and the program went on: {said[:300]} "
                f"See call {span.id!r} in trace()."
            )
            self._log.notice(address, "caught-error", message)
        failures.clear()


def _identity(address: Address, span: Span) -> tuple[Any, ...]:
    """Return what a call has in common with its repeat, in a task that starts over."""
    return (
        address,
        span.kind,
        span.name,
        span.call_id,
        *map(span.details.get, ("namespace", "turn")),
    )


def _is_node(told: Mapping[str, Any]) -> bool:
    return any(tag.startswith("graph:step:") for tag in told.get("tags") or ())


def _is_request(value: Any) -> bool:
    return is_message(value) and value.type != "tool"


def _is_refusal(value: Any) -> bool:
    return is_message(value) and value.type == "tool" and value.status == "error"


def _status(result: Any, error: BaseException | None) -> Status:
    if error is None:
        return "failed" if _is_refusal(result) else "done"
    if any(kind.__name__ == "ParentCommand" for kind in type(error).__mro__):
        return "done"
    return "failed" if isinstance(error, Exception) and not is_signal(error) else "interrupted"
