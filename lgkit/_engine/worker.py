"""What happens on an executor's worker: unpack a job, call the node, and report.

A worker has no run, so whatever the node may need travels in the `Job`, and whatever it did
travels back in the `Report`. `executor.py` is the other end.
"""

import inspect
import pickle
import traceback
from collections.abc import Mapping
from contextlib import suppress
from contextvars import Context
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]

from lgkit._context import running_task
from lgkit._engine.actions import Action
from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import Call, hide_engine
from lgkit._engine.interrupts import pause_for, question_id, validated
from lgkit.errors import _INVALID_RESUME, is_invalid_resume
from lgkit.runtime import ExecutionInfo, Runtime


class Job(NamedTuple):
    """One call of a node.

    Attributes:
        node: The node's name.
        action: Its function.
        state: What it is called with.
        config: Its config, less what cannot leave the run's process.
        context: The run's context.
        info: What the node gets as `runtime.execution_info`.
        answers: The answers to its questions so far, by id.
    """

    node: str
    action: Any
    state: Any
    config: dict[str, Any]
    context: Any
    info: ExecutionInfo | None
    answers: dict[str, Any]


class RemoteTraceback(Exception):
    """The frames of an exception on a worker, shown as its cause."""


class Failure(NamedTuple):
    """An exception, in a form that crosses between processes even if it cannot be pickled."""

    pickled: bytes
    summary: str
    frames: str
    invalid_resume: bool

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        hide_engine(error)
        text = "".join(traceback.format_exception(error))
        pickled = b""
        with suppress(Exception):
            pickled = cloudpickle.dumps((error, type(error), error.args, vars(error)))
            pickle.loads(pickled)
            return cls(pickled, "", text, is_invalid_resume(error))
        with suppress(Exception):  # Many exceptions cannot be made again from their `args`.
            pickled = cloudpickle.dumps((None, type(error), error.args, vars(error)))
        return cls(pickled, f"{type(error).__name__}: {error}", text, is_invalid_resume(error))

    def rebuilt(self) -> Exception:
        error: Exception
        try:
            error, kind, args, attributes = pickle.loads(self.pickled)
            if error is None:
                error = kind.__new__(kind, *args)
                vars(error).update(attributes)
        except Exception:
            error = RuntimeError(f"{self.summary} (the exception itself cannot leave the worker)")
        if self.invalid_resume:
            setattr(error, _INVALID_RESUME, True)
        error.__cause__ = RemoteTraceback(f"On the worker:\n{self.frames}")
        return error


class Report(NamedTuple):
    result: bytes
    failure: Failure | None
    chunks: bytes
    """What the node wrote to the `custom` stream."""
    asked: int
    """How many times it called `interrupt()`."""
    answered: list[str]
    """The ids of the answers that it used."""


class _NoStore:
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"The store cannot be used on a worker, so it has no {name!r} here. "
            "Compile without an executor, or move this node into a subgraph."
        )


class _RemoteTask:
    """What `interrupt()` and `get_runtime()` find on a worker, in place of a `Task`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.chunks: list[Any] = []
        self.asked = 0
        self.answered: list[str] = []
        self.config = job.config
        self.runtime: Runtime[Any] = Runtime(
            context=job.context,
            store=_NoStore(),
            stream_writer=self.chunks.append,
            execution_info=job.info,
        )

    def ask(self, value: Any, response_schema: Any) -> Any:
        asked = question_id(self.config["configurable"]["checkpoint_ns"], "", self.asked)
        self.asked += 1
        if asked not in self._job.answers:
            raise pause_for(value, asked, response_schema)
        answer = validated(self._job.answers[asked], response_schema)
        self.answered.append(asked)
        return answer

    def run(self) -> Any:
        action, context = Action(self._job.action), Context()
        context.run(running_task.set, self)
        known = {"config": self.config, "runtime": self.runtime, "writer": self.chunks.append}
        extras = {name: known.get(name) for name in action.injected}
        return threads.serve(
            Call(action.plain, action.coroutine, (self._job.state,), extras, context)
        )


def work(packed: bytes) -> Report:
    job: Job = pickle.loads(packed)
    task = _RemoteTask(job)
    result, chunks, failure = b"", pickle.dumps([]), None
    try:
        try:
            result = _packed(job.node, "its result", task.run())
        finally:
            chunks = _packed(job.node, "what it streamed", task.chunks)
    except Exception as error:
        failure = Failure.of(error)
    return Report(result, failure, chunks, task.asked, task.answered)


def _packed(node: str, what: str, value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)  # type: ignore[no-any-return]
    except Exception as error:
        culprit = first_unpicklable(
            parts_of(what, getattr(value, "update", None) if hasattr(value, "goto") else value)
        )
        raise TypeError(
            f"Node {node!r} cannot send {culprit} back from its worker: {error}. "
            "Return plain data instead."
        ) from None


def parts_of(what: str, value: Any) -> dict[str, Any]:
    """Name the parts of a value, and last the whole, to tell which of them cannot be pickled."""
    parts: Mapping[Any, Any] = getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        parts = value
    elif inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        parts = {**used.nonlocals, **used.globals}
    return {**{f"{name!r} in {what}": part for name, part in parts.items()}, what: value}


def first_unpicklable(suspects: Mapping[str, Any]) -> str:
    for name, value in suspects.items():
        try:
            cloudpickle.dumps(value)
        except Exception:
            return name
    return "a value that it uses"
