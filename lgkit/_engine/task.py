"""A task: one node's turn in one superstep. It owns its identity, its progress and its result.

`perform.py` calls the node, and tells the task what happened. The node's own code reaches the task
through a context variable: that is how `interrupt()`, `get_config()` and a subgraph find it. Only
a task's own methods change it.

A node that paused runs again from its first line. Its questions and its subgraph calls are
therefore numbered in the order in which it makes them, and the numbers match them with the
answers and checkpoints of the earlier call. A *scope* does that numbering. A task is a scope, and
so is each *part* of it that runs in parallel, such as a tool call.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import replace
from enum import Enum, auto
from itertools import filterfalse
from typing import Any, NamedTuple, Protocol

from lgkit._context import config_in_langgraph, langchain_config_variable, running_task
from lgkit._engine import configs
from lgkit._engine.cached_property import cached_property
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.history import branches
from lgkit._engine.history.lists import Lists
from lgkit._engine.history.load import live_targets, live_writes, path_of
from lgkit._engine.history.record import AnyRecorder, Recorder
from lgkit._engine.hooks import TaskInfo
from lgkit._engine.interrupts import (
    NO_ANSWER,
    Answers,
    own_question,
    pause_for,
    question_id,
    validated,
)
from lgkit._engine.listener import Listener
from lgkit._engine.position import Position
from lgkit._engine.program import PREVIOUS, Executable, Node, child_of
from lgkit._engine.retried_calls import RETRIES, marked
from lgkit._engine.settings import Caller, Settings
from lgkit._engine.superstep import Reducers, apply, preview
from lgkit._engine.writes import Dispatch, StoredWrites, Targets, Writes, interpret, stored_targets
from lgkit._langgraph import LGKIT_TASK, entries_for, has_graphs
from lgkit.checkpoint._records import LATEST, NOTHING, Checkpoint, Outcome, Question, TaskKey
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._views import task_id
from lgkit.errors import GraphBubbleUp, GraphInterrupt, NodeError, is_invalid_resume
from lgkit.runtime import ExecutionInfo, Runtime
from lgkit.types import Command, Interrupt


class Status(Enum):
    """How far a task has got. It goes from DUE by way of RETURNED to FINISHED, unless it stops."""

    DUE = auto()
    """The node has not returned yet."""
    RETURNED = auto()
    """Its writes are known. Its routers may still have to choose."""
    FINISHED = auto()
    """Its writes and its targets are known."""
    FINISHED_EARLIER = auto()
    """An earlier call finished it, in a superstep that did not end. It does not run again."""
    STOPPED = auto()
    """An error or a signal ended it, and the node has to run again."""
    STOPPED_IN_ROUTER = auto()
    """An error ended it after the node had returned, so only the routers have to run again."""


DUE, RETURNED, FINISHED, FINISHED_EARLIER, STOPPED, STOPPED_IN_ROUTER = Status

CALLS = "__calls__"
"""Among the parts of an outcome, marks a node that has called tasks: see `functional/ledger.py`."""

ASKER = "__asker__"
"""Among the parts of an outcome, precedes a question's id to name the called task that asked it."""

_ERROR, _COUNTS = "__error__", "__counts__"
"""Among the parts of an outcome, what an error handler that did not finish needs to run again."""

_NOT_STARTED = Outcome()
_NO_CONTEXT = Context()


class _Pushed(NamedTuple):
    name: str
    writes: Writes


class RunView(Protocol):
    """What a task may read of the `Run` that it belongs to, where each of these is described."""

    @property
    def settings(self) -> Settings: ...
    @property
    def parent(self) -> "Task | None": ...
    @property
    def at(self) -> Position: ...
    @property
    def recorder(self) -> AnyRecorder: ...
    @property
    def reducers(self) -> Reducers: ...
    @property
    def listeners(self) -> Sequence[Listener]: ...
    def emit(self, mode: str, chunk: Any) -> None: ...
    def is_abandoned(self) -> bool: ...


class OpenCalls(Protocol):
    """The tasks that a node has called through the functional API: see `functional/calls.py`."""

    def end(self, error: BaseException | None) -> Flow[None]: ...


class Scope:
    """Numbers the questions and subgraph calls of a task, or of one of its parallel parts."""

    task: "Task"
    label = ""
    """Tells the parts of one task apart, as in "0" or "0.2". Empty for the task itself."""
    _asked = 0
    _called = 0

    @property
    def config(self) -> dict[str, Any]:
        return self.task.full_config

    @property
    def runtime(self) -> Runtime[Any]:
        return self.task.make_runtime()

    def next_label(self) -> str:
        """Number one more part or subgraph call."""
        number, self._called = self._called, self._called + 1
        return f"{self.label}.{number}" if self.label else str(number)

    def next_call(self, graph: Any) -> str:
        """Number a subgraph call. The first is unnumbered, and a part's first has its number.

        After a retry a call is a new one, unless `graph` is known to remember all its calls.
        """
        label = self.next_label().removesuffix(".0")
        remembers = getattr(graph, "checkpointer", None) is True
        return marked("" if label == "0" else label, 0 if remembers else self.task.retries)

    def call_subgraph(self, graph: Executable) -> Caller:
        """Number a call of `graph`, and return what that run needs to know of its caller."""
        task = self.task
        task.note_subgraph(graph)
        label = self.next_call(graph)
        call_path = f"{task.namespace}|{label}" if label else task.namespace
        return Caller(task.settings, task.namespace, task.checkpoint_id, call_path)

    def ask(self, value: Any, response_schema: Any) -> Any:
        """Do what `interrupt()` does: return this question's answer, or pause to get one."""
        return self.answer(value, response_schema)[1]

    def answer(self, value: Any, response_schema: Any) -> tuple[Any, Any]:
        """Ask, and return the answer both as it was given and as the schema has converted it."""
        task = self.task
        number, self._asked = self._asked, self._asked + 1
        asked = question_id(task.namespace, self.label, number)
        answer = task.answer_to(asked)
        if answer is NO_ANSWER:
            raise pause_for(value, asked, response_schema)
        result = validated(answer, response_schema)
        task.keep_answer(asked, answer)
        return answer, result

    def state(self) -> Any:
        """Return the graph's whole state, which a node that got a `Send` was not given."""
        task = self.task
        return task.settings.program.schemas.state.read(task.at.values, task)


class Part(Scope):
    """One of several pieces of a node's work that run at once."""

    def __init__(self, within: Scope) -> None:
        self.task = within.task
        self.label = within.next_label()


class Task(Scope):
    """One node's turn.

    Attributes:
        run: The run that it belongs to.
        settings: That run's settings.
        at: The position that it starts from.
        start: That position's checkpoint, if the run keeps history.
        node: What it runs.
        name: The node's name.
        key: Tells it from its siblings: the node's name, or the position of its `Send`.
        send: The `Send` that made it, if one did.
        was_sent: Whether one did.
        timeout: The limit on one attempt.
        context: The context variables that the node and its routers see.
        status: How far it has got.
        writes: What the node returned, as (key, value) pairs.
        frozen: The same writes as history keeps them, encoded as soon as they were returned.
        applied: The new value of each written key, if a router has already needed it.
        gotos: The targets of a returned `Command(goto=...)`.
        routes: The targets that its routers chose.
        passed_on: What the node returned, if routers must also see keys that their schema lacks.
        cached: Whether its result comes from the cache or an earlier call, and not from the node.
        attempt: Counts the tries under a retry policy, from 1.
        follows_edges: False once an error handler has taken the node's place.
        handled_error: The error that the handler got.
        failure: Why it stopped: an error, or a signal such as a question.
        earlier: What earlier calls stored of it.
        last_progress: When it last showed a sign of life, for an `idle_timeout`.
        calls: The tasks that it has called in this attempt, until it has waited for them.
        caller: The task that called it, if it is itself a called task and on no agenda.
    """

    # Few tasks ever change these, so they are not set for each.
    cached = False
    attempt = 1
    handled_error: BaseException | None = None
    last_progress = 0.0
    calls: OpenCalls | None = None
    caller: "Task | None" = None
    _counts_at_start = (0, 0)
    _first_attempt_time: float | None = None
    _questions: tuple[Question, ...] = ()

    def __init__(
        self, run: RunView, node: Node, key: TaskKey, send: Dispatch | None = None
    ) -> None:
        self.run = run
        self.settings = run.settings
        self.at = run.at
        self.start = run.recorder.checkpoint
        self.node = node
        self.name = node.name
        self.key = key
        self.send = send
        self.was_sent = send is not None
        self.timeout = (send and send.timeout) or node.timeout
        self.context = _NO_CONTEXT
        self.status = DUE
        self.writes: Writes = []
        self.frozen: StoredWrites = ()
        self.applied: dict[str, Any] | None = None
        self.gotos: Targets = ()
        self.routes: Targets = ()
        self.passed_on: Mapping[str, Any] = NOTHING
        self.follows_edges = True
        self.failure: BaseException | None = None
        self.earlier = _NOT_STARTED
        self._pushed: tuple[tuple[str, Any], ...] = ()
        self._has_config = False
        self._has_answers_or_children = False

    def __deepcopy__(self, memo: object) -> "Task":
        return self  # It is in the node's config, which programs copy.

    # Identity

    @property
    def task(self) -> "Task":  # type: ignore[override]
        return self

    @cached_property
    def id(self) -> str:
        """The same in every call that works on this task."""
        start = self.start
        return task_id((start.task_seed or start.id) if start else self.checkpoint_id, self.key)

    @cached_property
    def checkpoint_id(self) -> str:
        return self.start.id if self.start else self.settings.unsaved_checkpoint_id(self.step)

    @cached_property
    def namespace(self) -> str:
        own, above = f"{self.name}:{self.id}", self.settings.namespace
        return f"{above}|{own}" if above else own

    @property
    def step(self) -> int:
        return self.at.step + 1

    @property
    def root_run(self) -> RunView:
        return self.run.parent.root_run if self.run.parent else self.run

    @property
    def info(self) -> TaskInfo:
        return TaskInfo(self.id, self.name, self.settings.path, self.checkpoint_id)

    @property
    def path(self) -> tuple[Any, ...]:
        """Its key, as LangGraph shows it."""
        return path_of(self.key)

    @property
    def triggers(self) -> tuple[str, ...]:
        """Why it is due, in LangGraph's words."""
        return ("__pregel_push",) if self.was_sent else self.node.triggers

    # Progress, in the order in which `perform` reports it

    @property
    def finished(self) -> bool:
        return self.status is FINISHED or self.status is FINISHED_EARLIER

    @property
    def ended(self) -> bool:
        """Whether it has had its turn in this call, however that went."""
        return self.status in (FINISHED, STOPPED, STOPPED_IN_ROUTER)

    def restore(self, earlier: Outcome) -> None:
        """Take over what an earlier call got done, so that only the rest is run."""
        recorder = self.run.recorder
        assert isinstance(recorder, Recorder)
        self.earlier = earlier
        if self._was_left_in_handler:
            self._return_to_handler(recorder)
        if earlier.writes is None or earlier.edited:
            return
        keys = self.settings.program.keys
        self.frozen = tuple(write for write in earlier.writes if write[0] in keys)
        self.writes = live_writes(self.frozen, recorder.thread)
        if self.node.passes_on:
            self.passed_on = dict(self.writes)
        self.gotos = live_targets(earlier.gotos, recorder.thread)
        self.status, self.follows_edges = RETURNED, not earlier.handled
        if earlier.routes is not None:
            self.routes = live_targets(earlier.routes, recorder.thread)
            self.status, self.cached = FINISHED_EARLIER, True

    @property
    def _was_left_in_handler(self) -> bool:
        """Whether the node failed in an earlier call, and its error handler did not finish."""
        return bool(self.earlier.handled and _ERROR in self.earlier.parts and self.node.handler)

    def _return_to_handler(self, recorder: Recorder) -> None:
        from lgkit._engine.history.failures import live_error

        self._asked, self._called = recorder.state.thaw(self.earlier.parts[_COUNTS])
        self.turn_to_handler(live_error(self.earlier.parts[_ERROR], recorder.thread))

    def prepare(self) -> None:
        """Copy the caller's context variables. Call it on the run's thread, not on a pool's."""
        self.context = context = copy_context()
        context.run(running_task.set, self)

    def begin(self) -> None:
        """Note the time, and let the Runnables that the node calls find its config."""
        if variable := langchain_config_variable():
            config = self.full_config if self._has_config else configs.LazyConfig.of(self)
            self.context.run(variable.set, config)
        self._first_attempt_time = time.time()

    def input(self) -> Any:
        """Return what the node is called with. For `START` that is the run's input."""
        if self.send:
            return self.send.arg
        if self.node.is_start:
            return self.at.input
        return self.node.schema.read(self.at.values, self)

    def accept(self, result: Any) -> Sequence[str]:
        """Take the node's result as writes, and freeze them before anything can edit them.

        Return the keys that were dropped because the state lacks them, if that looks like a slip.
        """
        node, program = self.node, self.settings.program
        writes, gotos, unknown = interpret(program, self.name, result, program.keys)
        if self._pushed:
            pushed: Command[Any] = Command(update=self._pushed)
            earlier, _, also_unknown = interpret(program, self.name, pushed, program.keys)
            writes, unknown = earlier + writes, unknown + also_unknown
        if (node.passes_on or (unknown and node.routers)) and isinstance(result, dict):
            self.passed_on = result
        self._take(writes, gotos, self._lists_of_subgraph() if node.is_subgraph else NOTHING)
        return unknown and [*filterfalse(self._may_return, unknown)]

    def accept_input(self, input: Any) -> None:
        """Take the run's input as the result of `START`."""
        program = self.settings.program
        known: Any = program.keys if isinstance(input, Command) else program.schemas.input.stored
        self.passed_on = self.at.whole_input
        writes, gotos, _ = interpret(program, self.name, input, known)
        self._take(writes, gotos, self.run.recorder.input_lists)

    def accept_cached(self, command: Command[Any], passed_on: Mapping[str, Any]) -> None:
        """Take a result from the cache."""
        self.cached, self.passed_on = True, passed_on
        if self.settings.program.entrypoint:  # To that, a command is a value like any other.
            self._take(list(command.update), ())
        else:
            self.accept(command)

    def stand_in(self, update: Mapping[str, Any]) -> None:
        """Get ready to ask the routers for `update_state`, which gives `update` for the node."""
        self.prepare()
        self.passed_on = update

    def _lists_of_subgraph(self) -> Lists:
        """Return the lists that the node's graph ended with, if that has frozen them just now."""
        if not (self._has_answers_or_children and self.follows_edges and self.attempt == 1):
            return NOTHING
        own, child = self.run.recorder, self._children.get(self.namespace)
        if child and isinstance(own, Recorder) and isinstance(child.recorder, Recorder):
            return child.recorder.output_lists if child.recorder.thread is own.thread else NOTHING
        return NOTHING

    def _take(self, writes: Writes, gotos: Targets, known: Lists = NOTHING) -> None:
        state = self.run.recorder.state
        self.frozen = state.freeze_writes(self.name, writes, known)
        self.gotos = gotos and state.freeze_targets(self.name, gotos)
        self.writes, self.status = writes, RETURNED

    def _may_return(self, key: str) -> bool:
        """A subgraph returns its private keys too, and a Pydantic state its computed fields."""
        if self.node.is_subgraph:
            return True
        computed = getattr(self.node.schema.declared, "model_computed_fields", ())
        theirs = getattr(child_of(self.settings.program, self.name), "channels", ())
        ours = (child.settings.program.keys for child in self._children.values())
        return any(key in keys for keys in (computed, theirs, *ours))

    def state_after(self, alone: bool) -> dict[str, Any]:
        """Return what its routers see: the state with its own writes, and none of its siblings'."""
        values = self.at.values
        if not alone:
            return preview(self.settings.program, values, [self])
        if self.applied is None:
            self.applied = apply(self.run.reducers, values, [self])
        return values | self.applied

    def route(self, routes: Targets) -> None:
        self.routes = self.run.recorder.state.freeze_targets(self.name, routes)

    def retry(self) -> None:
        self.attempt += 1
        if self.status is DUE:
            if self._called != self._counts_at_start[1] or CALLS in self._parts:
                self._parts[self._retries_part] = self._parts.get(self._retries_part, 0) + 1
            self._start_over()

    @property
    def _retries_part(self) -> str:
        return f"{self.id}|{RETRIES}" if self.caller else RETRIES

    @property
    def retries(self) -> int:
        """How often it or a task that called it has started over after a call, in any run."""
        own: int = self._parts.get(self._retries_part, 0)
        return own + self.caller.retries if self.caller else own

    def turn_to_handler(self, error: Exception) -> None:
        """Have the node's error handler run in its place."""
        self.handled_error, self.follows_edges = error, False
        self.status, self.applied, self.attempt = DUE, None, 1
        # It numbers on from the node, so that it gets none of the node's answers or subgraphs.
        self._counts_at_start = self._asked, self._called
        self._start_over()

    def _start_over(self) -> None:
        (self._asked, self._called), self._pushed = self._counts_at_start, ()

    def keep_questions(self, pause: GraphInterrupt) -> None:
        # Questions are matched by number, so after a router's question the node runs again too.
        self.status, self.writes, self.gotos = DUE, [], ()
        freeze, what = self.run.recorder.state.freeze, "the question of interrupt()"
        self._questions = tuple(
            Question(
                q.id, freeze(self.name, what, q.value), freeze(self.name, what, q.response_schema)
            )
            for q in map(own_question, pause.args[0])
        )

    def finish(self) -> None:
        self.status = FINISHED

    def stop(self, failure: BaseException) -> None:
        self.failure = failure
        self.status = STOPPED_IN_ROUTER if self.status is RETURNED else STOPPED

    def release(self) -> None:
        """Let go of what refers back to the task, so that the state is freed when the run ends."""
        self.context = _NO_CONTEXT
        if self._has_config:
            self._has_config = False
            with suppress(AttributeError):
                del self.full_config

    @property
    def interrupts(self) -> tuple[Interrupt, ...]:
        """The questions that stopped it."""
        asked = self.failure.args[0] if isinstance(self.failure, GraphInterrupt) else ()
        return tuple(map(own_question, asked))

    def outcome(self) -> Outcome | None:
        """Return what history keeps of this turn, or None if it has not had one in this call."""
        earlier, finished = self.earlier, self.status is FINISHED
        if not (finished or self.ended):
            return None
        frozen = None if self.status is STOPPED else self.frozen
        routes = stored_targets(self.routes) if finished else None
        gotos = stored_targets(self.gotos) if self.gotos else ()
        plain = earlier is _NOT_STARTED and not self._has_answers_or_children
        if finished and self.follows_edges and plain:
            return Outcome(frozen, routes, gotos)
        error = self.handled_error or self.failure
        if self._was_left_in_handler:
            error = None  # It was rebuilt from history, which has the better text.
        elif self.handled_error and not finished:
            self._keep_for_handler(self.handled_error)
        failed = error is not None and _shows_in_history(error)
        if not finished and (earlier.error or earlier.questions):
            asks = "pause" if isinstance(error, GraphInterrupt) and not self._questions else None
            self._parts[LATEST] = "error" if failed or self.handled_error else asks or "questions"
        stopped_at = self._stops | {
            path: child.recorder.checkpoint.id
            for path, child in self._children.items()
            if child.recorder.checkpoint
        }
        return Outcome(
            frozen,
            routes,
            gotos,
            error=_safe_repr(error) if error and failed else earlier.error,
            handled=not self.follows_edges,
            questions=self._questions or earlier.questions,
            answers=self._answers,
            parts={name: v for name, v in self._parts.items() if name == CALLS or not finished},
            children={**earlier.children, **{path: id for path, id in stopped_at.items() if id}},
        )

    def _keep_for_handler(self, error: BaseException) -> None:
        from lgkit._engine.history.failures import freeze_error

        recorder = self.run.recorder
        assert isinstance(recorder, Recorder)
        self._parts[_ERROR] = freeze_error(error, recorder.thread)
        self._parts[_COUNTS] = recorder.thread.freezer.freeze(self._counts_at_start)

    def outcome_so_far(self) -> Outcome:
        """Return what history keeps of a turn that is still under way."""
        return self.earlier._replace(answers=dict(self._answers), parts=dict(self._parts))

    # What the node is given

    @property
    def remaining_steps(self) -> int:
        hook = self.settings.hook
        if hook and hook.steps_left is not None and self.run.parent is None:
            return hook.steps_left
        return self.at.last_step - self.step

    @cached_property
    def full_config(self) -> dict[str, Any]:
        """The node's `config`. It is built when something first reads it."""
        self._has_config = True
        settings, namespace = self.settings, self.namespace
        config: dict[str, Any] = {**settings.config, "callbacks": settings.idle_callbacks}
        config.pop("run_id", None)
        config.pop("run_name", None)
        config["metadata"] = {
            **settings.metadata,
            "langgraph_step": self.step,
            "langgraph_node": self.name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": self.path,
            "langgraph_checkpoint_ns": namespace,
            **(self.node.spec.metadata or {}),
        }
        config["configurable"] = {
            **config["configurable"],
            "checkpoint_map": {**settings.parents, settings.namespace: self.checkpoint_id},
            "checkpoint_id": None,
            "checkpoint_ns": namespace,
            LGKIT_TASK: self,
        }
        if has_graphs():
            config["configurable"] |= entries_for(self)
        return config

    def use_callbacks(self, manager: Any) -> None:
        """Have all that the node invokes report to this LangChain callback manager."""
        self.full_config["callbacks"] = manager

    def make_runtime(self) -> Runtime[Any]:
        settings = self.settings
        configurable = settings.config["configurable"]
        thread_id = configurable.get("thread_id")
        run_id = settings.root.config.get("run_id") or configurable.get("run_id")
        info = ExecutionInfo(
            self.checkpoint_id,
            self.namespace,
            self.id,
            None if thread_id is None else str(thread_id),
            None if run_id is None else str(run_id),
            self.attempt,
            self._first_attempt_time,
        )
        return Runtime(
            context=settings.context,
            store=settings.store,
            stream_writer=self.write_custom,
            heartbeat=self.heartbeat,
            previous=self.at.values.get(PREVIOUS),
            execution_info=info,
            control=settings.control,
        )

    def argument(self, name: str) -> Any:
        """Return what a node or a router gets for its parameter `name`, such as `config`."""
        match name:
            case "config":
                callbacks = self.config["callbacks"]
                if callbacks and callbacks is self.settings.idle_callbacks:
                    self.use_callbacks(callbacks.copy())  # The node may add a handler.
                return self.config
            case "store":
                return self.settings.store
            case "writer":
                return self.write_custom
            case "previous":
                return self.at.values.get(PREVIOUS)
            case "error" if self.handled_error:
                return NodeError(self.name, self.handled_error)
        return self.runtime

    # What the node does while it runs

    def write_custom(self, chunk: Any) -> None:
        self.write_to_stream("custom", chunk)

    def write_to_stream(self, mode: str, chunk: Any) -> None:
        self.note_progress()
        self.run.emit(mode, chunk)

    def push_message(self, message: Any, key: str | None) -> None:
        """Stream a message now, and write it to `key` ahead of what the node returns."""
        self.run.emit("messages", (message, self.config["metadata"]))
        if key:
            self.push(key, message)

    def push(self, key: str, value: Any) -> None:
        self._pushed += ((key, value),)

    def values_with_pushed(self) -> dict[str, Any]:
        program = self.settings.program
        writes = interpret(program, self.name, Command(update=self._pushed), program.keys)[0]
        return preview(program, self.at.values, [_Pushed(self.name, writes)])

    def heartbeat(self) -> None:
        self.last_progress = time.monotonic()

    def note_progress(self) -> None:
        """Count as a heartbeat, here and in the tasks above, unless they ask for real ones."""
        if self.timeout and self.timeout.refresh_on == "auto":
            self.heartbeat()
        if self.run.parent:
            self.run.parent.note_progress()

    @cached_property
    def _children(self) -> dict[str, RunView]:
        """The subgraphs that it has called, by call path."""
        self._has_answers_or_children = True
        return {}

    def note_subgraph(self, graph: Executable) -> None:
        self.settings.program.note_call(self.name, graph)

    def add_child(self, child: RunView) -> None:
        self._children[child.settings.call_path] = child
        self._stops.setdefault(child.settings.call_path, "")

    @cached_property
    def _stops(self) -> dict[str, str]:
        """All its calls, in order. For one of a LangGraph graph, the id of the last checkpoint."""
        self._has_answers_or_children = True
        return {}

    def note_stop(self, call_path: str, checkpoint: Checkpoint) -> None:
        self._stops[call_path] = checkpoint.id

    def remembered(self, thread: Thread, namespace: str) -> tuple[Checkpoint | None, bool]:
        """Return where a subgraph with `checkpointer=True` was left, and whether this is a replay.

        Only the outermost run knows which branch is being run.
        """
        if self.run.parent:
            return self.run.parent.remembered(thread, namespace)
        tip = self.run.recorder.checkpoint if self.run.recorder.forks else None
        return branches.remembered(thread, namespace, tip), tip is not None and tip.source == "fork"

    def redirect(self, recorder: Recorder) -> Flow[bool]:
        """Let a LangGraph root choose where a subgraph goes on. Return whether it did."""
        return self.run.parent is not None and (yield from self.run.parent.redirect(recorder))

    def addressed(self, commands: Sequence[Command[Any]]) -> list[Command[Any]]:
        """Return the commands with which a subgraph ends, marked as meant for this task."""
        return [replace(command, graph=self.namespace) for command in commands]

    def keys_and_values(self) -> tuple[Collection[str], Mapping[str, Any]]:
        """Return the state's keys, and the values of those that have one."""
        return self.settings.program.keys, self.at.values

    @cached_property
    def _parts(self) -> dict[str, Any]:
        """The frozen results of the parts that finished before a pause, by name."""
        return dict(self.earlier.parts)

    def kept_parts(self, names: Sequence[str]) -> dict[str, Any]:
        """Return the results of those parts that need not run again."""
        thaw = self.run.recorder.state.thaw
        return {name: thaw(self._parts[name]) for name in names if name in self._parts}

    def keep_part(self, name: str, what: str, result: Any) -> None:
        self._parts[name] = self.run.recorder.state.freeze(self.name, what, result)

    def note_calls(self) -> None:
        self._parts[CALLS] = self._has_answers_or_children = True

    # Answers

    @cached_property
    def _answers(self) -> dict[str, Any]:
        """The frozen answers that it has used, by question id."""
        self._has_answers_or_children = True
        return dict(self.earlier.answers)

    @property
    def answers_used(self) -> int:
        return len(self._answers)

    def _keeper(self) -> "Task":
        """Return the nearest task whose outcome is stored, since only it can remember answers."""
        parent = self.run.parent
        return self if self.settings.resumable or parent is None else parent._keeper()

    def answer_to(self, asked: str) -> Any:
        """Return the answer that was given earlier or in this call, or else NO_ANSWER."""
        keeper = self._keeper()
        if asked in keeper._answers:
            return keeper.run.recorder.state.thaw(keeper._answers[asked])
        answers, asker, among_calls = self.new_answers()
        exactly = among_calls or any(question.id == asked for question in self.earlier.questions)
        return answers.take(asked, asker, exactly=exactly) if answers else NO_ANSWER

    def stopped_at_question(self, asked: str) -> bool:
        """Tell whether it or one of its subgraphs asked that, and not a task that it called."""
        asker = self.earlier.parts.get(ASKER + asked)
        is_own = asker == (self.id if self.caller else None)
        return is_own and any(question.id == asked for question in self.earlier.questions)

    def new_answers(self) -> tuple[Answers | None, TaskKey, bool]:
        """Return what `Command(resume=...)` brought to this run, or to the nearest one above.

        With it come the key of that run's task, and whether called tasks are on the way there.
        """
        task, among_calls = self, bool(self.calls)
        while True:
            among_calls = among_calls or task.caller is not None
            if task.at.answers is not None or task.run.parent is None:
                return task.at.answers, task.key, among_calls
            task = task.run.parent

    def keep_answer(self, asked: str, answer: Any) -> None:
        """Remember an answer, so that the node gets it again whenever it has to start over."""
        keeper = self._keeper()
        if asked not in keeper._answers:
            keeper._answers[asked] = keeper.run.recorder.state.freeze(
                self.name, "an answer", answer
            )
            task = keeper.run.parent
            while task is not None:  # Those above show the question too, and it is open no more.
                task._answers.setdefault(asked, None)
                task = task.run.parent

    @cached_property
    def _offered(self) -> dict[str, Any]:
        """The answers that were taken for a worker. A second attempt needs them again."""
        return {}

    def answers_for_worker(self) -> dict[str, Any]:
        """Return the answers to all the node's questions, since another process cannot ask."""
        while True:
            asked = question_id(self.namespace, self.label, len(self._offered))
            if (answer := self.answer_to(asked)) is NO_ANSWER:
                return self._offered
            self._offered[asked] = answer

    def note_asked_on_worker(self, count: int, answered: Sequence[str]) -> None:
        """Catch up with a node that asked `count` questions elsewhere, and used these answers."""
        self._asked = count
        for asked in answered:
            self.keep_answer(asked, self._offered[asked])


def due_tasks(run: RunView) -> list[Task]:
    """Make the tasks of the run's next superstep, in the order in which their writes apply."""
    at, nodes = run.at, run.settings.program.nodes
    tasks = []
    for name in at.agenda.nodes:
        if name in nodes:
            tasks.append(Task(run, nodes[name], name))
    if at.agenda.sends:
        tasks += _sent_tasks(run, at.agenda.sends)
    if at.outcomes:
        for task in tasks:
            if task.key in at.outcomes:
                task.restore(at.outcomes[task.key])
    return tasks


def _sent_tasks(run: RunView, sends: Sequence[Any]) -> list[Task]:
    nodes = run.settings.program.nodes
    return [Task(run, nodes[s.node], i, s) for i, s in enumerate(sends) if s.node in nodes]


def all_finished(tasks: list[Task]) -> bool:
    for task in tasks:
        if task.status is not FINISHED and task.status is not FINISHED_EARLIER:
            return False
    return True


def in_starting_order(tasks: list[Task]) -> list[Task]:
    """Return a superstep's tasks as they are started and listed: `Send`s first."""
    return sorted(tasks, key=lambda task: not task.was_sent) if tasks[-1].was_sent else tasks


def current_scope() -> Scope | None:
    """Return the scope of the calling code, if its nearest node is lgkit's and in this process."""
    scope = running_task.get()
    return scope if isinstance(scope, Scope) and not config_in_langgraph() else None


def is_fault(error: BaseException) -> bool:
    """Tell a node's failure from a signal, a cancellation or an answer that did not validate."""
    is_signal = isinstance(error, GraphBubbleUp) or not isinstance(error, Exception)
    return not is_signal and not is_invalid_resume(error)


def spares_siblings(error: BaseException) -> bool:
    """Tell whether parallel work goes on: it does after a signal, or an answer that was refused."""
    return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)


def was_cancelled(error: BaseException) -> bool:
    return type(error).__name__ == "CancelledError"  # By name, so that asyncio stays unimported.


def _shows_in_history(error: BaseException) -> bool:
    return is_fault(error) or was_cancelled(error)


def _safe_repr(error: BaseException) -> str:
    try:
        return repr(error)
    except Exception:
        return type(error).__name__
