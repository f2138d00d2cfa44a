"""One node's turn in a superstep, as the node's own code sees it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import Context
from typing import TYPE_CHECKING, Any

from lgkit._engine import settings
from lgkit._engine.history.record import StoredWrites, stored_targets
from lgkit._engine.history.snapshots import path_of
from lgkit._engine.hooks import TaskInfo
from lgkit._engine.interrupts import NO_ANSWER, pause_for, question_id, validated
from lgkit._engine.once import cached_property
from lgkit._engine.program import Executable, Node
from lgkit._engine.run import Run
from lgkit._engine.writes import Dispatch, Targets, Writes
from lgkit.checkpoint._records import NOTHING, Outcome, Question, TaskKey
from lgkit.checkpoint._values import thaw
from lgkit.checkpoint._views import task_id
from lgkit.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume
from lgkit.runtime import ExecutionInfo, Runtime
from lgkit.types import Interrupt

if TYPE_CHECKING:
    from lgkit._engine.tap import TokenHandler
    from lgkit._engine.tracing import Span

_NOT_STARTED = Outcome()
_NO_CONTEXT = Context()


class Scope:
    """Numbers the questions and subgraph calls of a task, or of one of its parallel parts.

    The numbers are what a resumed node's calls are matched by.
    """

    task: "Task"
    label = ""
    asked = 0
    called = 0

    @property
    def config(self) -> dict[str, Any]:
        return self.task.full_config

    @property
    def runtime(self) -> Runtime[Any]:
        return self.task.make_runtime()

    def next_label(self) -> str:
        number, self.called = self.called, self.called + 1
        return f"{self.label}.{number}" if self.label else str(number)

    def next_call_path(self, graph: Executable) -> str:
        task = self.task
        task.run.program.called[task.name] = graph
        # The first call is unnumbered, and a part's first call takes the number of the part.
        label = self.next_label().removesuffix(".0")
        return task.namespace if label == "0" else f"{task.namespace}|{label}"

    def ask(self, value: Any, response_schema: Any) -> Any:
        task = self.task
        number, self.asked = self.asked, self.asked + 1
        asked = question_id(task.namespace, self.label, number)
        answer = task.answer_to(asked)
        if answer is NO_ANSWER:
            raise pause_for(value, asked, response_schema)
        result = validated(answer, response_schema)
        task.keep_answer(asked, answer)
        return result


class Part(Scope):
    def __init__(self, within: Scope) -> None:
        self.task = within.task
        self.label = within.next_label()


class Task(Scope):
    # Only a few tasks ever change these.
    pushed: tuple[tuple[str, Any], ...] = ()
    """Writes made by `push_message` while the node runs."""
    passed_on: Mapping[str, Any] = NOTHING
    """The returned dict, if its routers' schema may lack some keys. They see those too."""
    cached = False
    questions: tuple[Question, ...] = ()
    attempt = 1
    last_progress = 0.0
    cache_key: tuple[tuple[str, ...], str] | None = None

    def __init__(self, run: Run, node: Node, key: TaskKey, send: Dispatch | None = None) -> None:
        self.run = run
        self.node = node
        self.name = node.name
        self.key = key
        self.send = send
        self.was_sent = send is not None
        self.timeout = (send and send.timeout) or node.spec.timeout
        self.step = run.step + 1
        self.start = run.recorder and run.recorder.checkpoint
        self.context: Context = _NO_CONTEXT
        self.first_attempt_time: float | None = None
        self.earlier = _NOT_STARTED
        self.writes: Writes = []
        self.frozen: StoredWrites = ()
        self.changed: dict[str, Any] | None = None
        """The writes after their reducers, if a router has already needed them."""
        self.gotos: Targets = ()
        self.routes: Targets = ()
        self.returned = self.finished = self.ended = False
        self.follows_edges = True
        """False when an error handler has taken the node's place."""
        self.handled_error: BaseException | None = None
        self.failure: BaseException | None = None
        """Why the task did not finish: an error, or a signal such as a pause."""
        self.has_config = False
        self.has_more_to_keep = False
        """Whether it has answers or subgraph calls."""
        self.span: Span | None = None
        self.tap: TokenHandler | None = None

    def __deepcopy__(self, memo: object) -> "Task":
        return self  # It is in the node's config, which programs copy.

    def release(self) -> None:
        """Let go of what refers back to the task, so that the state is freed when the run ends."""
        self.context = _NO_CONTEXT
        if self.has_config:
            self.has_config = False
            with suppress(AttributeError):
                del self.full_config

    @property
    def task(self) -> "Task":  # type: ignore[override]
        return self

    @cached_property
    def id(self) -> str:
        start = self.start
        return task_id((start.task_seed or start.id) if start else self.checkpoint_id, self.key)

    @cached_property
    def checkpoint_id(self) -> str:
        return self.start.id if self.start else self.run.unsaved_checkpoint_id(self.step)

    @cached_property
    def namespace(self) -> str:
        own = f"{self.name}:{self.id}"
        return f"{self.run.namespace}|{own}" if self.run.namespace else own

    @property
    def info(self) -> TaskInfo:
        return TaskInfo(self.id, self.name, self.run.path, self.checkpoint_id)

    @property
    def triggers(self) -> tuple[str, ...]:
        return ("__pregel_push",) if self.was_sent else self.node.triggers

    @cached_property
    def answers(self) -> dict[str, Any]:
        """Stored answers by question id; live ones if no graph up to the root keeps history."""
        self.has_more_to_keep = True
        return dict(self.earlier.answers)

    @cached_property
    def sent_answers(self) -> dict[str, Any]:
        """Those handed to an executor's worker, kept for its next attempt."""
        return {}

    @cached_property
    def parts(self) -> dict[str, Any]:
        return dict(self.earlier.parts)

    @cached_property
    def children(self) -> dict[str, Run]:
        self.has_more_to_keep = True
        return {}

    @cached_property
    def full_config(self) -> dict[str, Any]:
        self.has_config = True
        run, namespace = self.run, self.namespace
        config: dict[str, Any] = {**run.config, "callbacks": run.idle_callbacks}
        config.pop("run_id", None)
        config.pop("run_name", None)
        config["metadata"] = {
            **run.metadata,
            "langgraph_step": self.step,
            "langgraph_node": self.name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": path_of(self.key),
            "langgraph_checkpoint_ns": namespace,
            **(self.node.spec.metadata or {}),
        }
        config["configurable"] = {
            **config["configurable"],
            "checkpoint_map": {**run.parents, run.namespace: self.checkpoint_id},
            "checkpoint_id": None,
            "checkpoint_ns": namespace,
            settings.TASK: self,
        }
        return config

    def make_runtime(self) -> Runtime[Any]:
        run = self.run
        thread_id = run.config["configurable"].get("thread_id")
        run_id = run.root.config.get("run_id") or run.config["configurable"].get("run_id")
        info = ExecutionInfo(
            self.checkpoint_id,
            self.namespace,
            self.id,
            None if thread_id is None else str(thread_id),
            None if run_id is None else str(run_id),
            self.attempt,
            self.first_attempt_time,
        )
        return Runtime(
            context=run.context,
            store=run.store,
            stream_writer=self.write_custom,
            heartbeat=self.heartbeat,
            execution_info=info,
            control=run.control,
        )

    def write_custom(self, chunk: Any) -> None:
        self.note_progress()
        self.run.emit("custom", chunk)

    def heartbeat(self) -> None:
        self.last_progress = time.monotonic()

    def note_progress(self) -> None:
        """Count as a heartbeat, here and in the tasks around, unless they ask for real ones."""
        if self.timeout and self.timeout.refresh_on == "auto":
            self.heartbeat()
        if self.run.parent:
            self.run.parent.note_progress()

    def _keeper(self) -> "Task":
        """Return the nearest task whose outcome is stored, since only it can remember answers."""
        parent = self.run.parent
        return self if self.run.resumable or parent is None else parent._keeper()

    def answer_to(self, asked: str) -> Any:
        keeper = self._keeper()
        if asked in keeper.answers:
            recorder, answer = keeper.run.recorder, keeper.answers[asked]
            return thaw(answer, recorder.thread.codec) if recorder else answer
        task: Task | None = self
        while task is not None:
            if (answers := task.run.answers) is not None:
                return answers.take(asked, task.key)
            task = task.run.parent
        return NO_ANSWER

    def keep_answer(self, asked: str, answer: Any) -> None:
        keeper = self._keeper()
        if asked not in keeper.answers:
            recorder = keeper.run.recorder
            stored = recorder.freeze(self.name, "an answer", answer) if recorder else answer
            keeper.answers[asked] = stored
            task = keeper.run.parent
            while task is not None:  # Those above show the question too, and it is open no more.
                task.answers.setdefault(asked, None)
                task = task.run.parent

    @property
    def interrupts(self) -> tuple[Interrupt, ...]:
        return tuple(self.failure.args[0]) if isinstance(self.failure, GraphInterrupt) else ()

    def outcome(self) -> Outcome:
        """Return what history keeps of this task."""
        earlier = self.earlier
        frozen = self.frozen if self.returned else None
        routes = stored_targets(self.routes) if self.finished else None
        gotos = stored_targets(self.gotos) if self.gotos else ()
        plain = earlier is _NOT_STARTED and not self.has_more_to_keep
        if self.finished and self.follows_edges and plain:
            return Outcome(frozen, routes, gotos)
        error = self.handled_error or self.failure
        stopped_at = {
            path: child.recorder.checkpoint.id
            for path, child in self.children.items()
            if child.recorder and child.recorder.checkpoint
        }
        return Outcome(
            frozen,
            routes,
            gotos,
            error=_safe_repr(error) if error and _shows_in_history(error) else earlier.error,
            handled=not self.follows_edges,
            questions=self.questions or earlier.questions,
            answers=self.answers,
            parts=NOTHING if self.finished else self.parts,
            children={**earlier.children, **stopped_at},
        )


def is_fault(error: BaseException) -> bool:
    """Tell a node's failure from a signal, a cancellation or an answer that did not validate."""
    is_signal = isinstance(error, GraphBubbleUp) or not isinstance(error, Exception)
    return not is_signal and not is_invalid_resume(error)


def was_cancelled(error: BaseException) -> bool:
    return type(error).__name__ == "CancelledError"  # By name, so that asyncio stays unimported.


def _shows_in_history(error: BaseException) -> bool:
    return is_fault(error) or was_cancelled(error)


def _safe_repr(error: BaseException) -> str:
    try:
        return repr(error)
    except Exception:
        return type(error).__name__
