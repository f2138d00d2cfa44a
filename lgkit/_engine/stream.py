"""The observer behind `stream()`: it turns a run's events into chunks for its listeners.

It makes the modes `values`, `updates`, `tasks`, `checkpoints` and `debug`, and passes on the chunks
that code inside a node sends. `tokens.py` makes `messages` and `tools`.

A reader may act on a chunk at once, for instance by answering a question. So a task's result is
reported only after the superstep has been stored. The exception is a task that has finished while
others still run, which would otherwise be kept from the reader for long.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from lgkit._engine.history.record import Recorder
from lgkit._engine.history.snapshots import SnapshotBuilder
from lgkit._engine.listener import Listener
from lgkit._engine.observer import Observer
from lgkit._engine.position import Position
from lgkit._engine.settings import Settings
from lgkit._engine.superstep import HANDLER
from lgkit._engine.task import RunView, Task, in_starting_order, is_fault
from lgkit._engine.writes import Writes, result_in, shown, update_in
from lgkit.checkpoint import _views
from lgkit.constants import END, INTERRUPT, START, TAG_HIDDEN
from lgkit.types import Interrupt, PregelTask

_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")
"""Entries of a node's metadata that say where it runs, and are not the user's own."""


class StreamObserver(Observer):
    def __init__(self, settings: Settings, listeners: Sequence[Listener]) -> None:
        self._settings = settings
        self._listeners = listeners
        self._modes = modes = frozenset(mode for each in listeners for mode in each.modes)
        self._shows_tasks = "tasks" in modes or "debug" in modes
        self._shows_checkpoints = "checkpoints" in modes or "debug" in modes
        # Tasks that have ended and are not reported yet. Their own threads add to the first.
        self._ended: deque[Task] = deque()
        self._stopped: list[Task] = []

    def run_started(self, run: RunView) -> None:
        if run.at.resuming:
            self._values(run.at)
        self._checkpoint(run)

    def step_started(self, tasks: list[Task]) -> None:
        if self._shows_tasks or tasks[0].at.outcomes:
            for task in in_starting_order(tasks):
                self._task_started(task)
                if task.finished:
                    self._ended.append(task)

    def task_ended(self, task: Task) -> None:
        self._ended.append(task)

    def step_waits(self) -> None:
        while self._ended:
            task = self._ended.popleft()
            if task.finished:
                self._task_result(task)
            else:
                self._stopped.append(task)

    def step_ended(self, tasks: list[Task], changed: Mapping[str, Any]) -> None:
        self.step_waits()
        if self._settings.is_output(changed):
            self._values(tasks[0].run.at)
        self._checkpoint(tasks[0].run)

    def step_stopped(self) -> None:
        self.step_waits()
        while self._stopped:
            self._task_result(self._stopped.pop(0))

    def output_changed(self, at: Position) -> None:
        self._values(at)

    def run_paused(self, questions: Sequence[Interrupt]) -> None:
        if not questions:  # Questions were reported with the tasks that asked them.
            self.emit("updates", {INTERRUPT: ()})

    def emit(self, mode: str, chunk: Any) -> None:
        for listener in self._listeners:
            if mode in listener.modes:
                listener.send(self._settings.path, mode, chunk)

    # The chunks, in LangGraph's shapes

    def _values(self, at: Position, interrupts: Sequence[Interrupt] = ()) -> None:
        program, keys = self._settings.program, self._settings.output_keys
        for listener in self._listeners:
            if "values" in listener.modes:
                state = shown(at.values, keys)
                if listener.version == "v2" and keys == program.state_keys:
                    state = program.schemas.state.build(state)
                listener.send(self._settings.path, "values", state, interrupts)

    def _task_started(self, task: Task) -> None:
        if task.name == START or not self._shows_tasks:
            return
        values = shown(task.at.values, self._settings.program.keys)
        state = task.input() if task.was_sent else task.node.schema.read(values, task)
        payload = {"id": task.id, "name": task.name, "input": state, "triggers": task.triggers}
        metadata = {
            key: value
            for key, value in task.config["metadata"].items()
            if not key.startswith("langgraph_") and key not in _ADDRESS
        }
        if tags := [tag for tag in self._settings.config.get("tags", ()) if tag != TAG_HIDDEN]:
            metadata["tags"] = tags
        self._event("task", task.step, {**payload, "metadata": metadata} if metadata else payload)

    def _task_result(self, task: Task) -> None:
        name = task.name
        if name == START:
            return
        if task.handled_error:  # LangGraph shows the handler as a task of its own.
            self._result_event(task, task.id, name, task.handled_error, [])
            name = HANDLER + name
        if task.finished and "updates" in self._modes:
            keys = task.writes[0][0] if task.caller else self._settings.output_keys
            chunk = {name: update_in(task.writes, keys)}
            cached = {"__metadata__": {"cached": True}} if task.cached else None
            self.emit("updates", chunk | cached if cached else chunk)
        if interrupts := task.interrupts:
            if task.caller:  # The node that called it reports the question.
                return
            self.emit("updates", {INTERRUPT: interrupts})
            self._values(task.at, interrupts)
        if self._shows_tasks and not task.cached:
            error = task.failure if task.failure is not None and is_fault(task.failure) else None
            if task.finished or interrupts or error is not None:
                task_id = _views.task_id(task.id, name) if task.handled_error else task.id
                self._result_event(task, task_id, name, error, task.writes)

    def _result_event(
        self, task: Task, task_id: str, name: str, error: Any, writes: Writes
    ) -> None:
        if self._shows_tasks:
            is_output = writes and task.node is self._settings.program.entrypoint
            payload = {
                "id": task_id,
                "name": name,
                "error": error,
                "result": {END: result_in(writes)} if is_output else result_in(writes),
                "interrupts": [_as_dict(each) for each in task.interrupts],
            }
            self._event("task_result", task.step, payload)

    def _checkpoint(self, run: RunView) -> None:
        recorder, program = run.recorder, self._settings.program
        if not (self._shows_checkpoints and isinstance(recorder, Recorder) and recorder.checkpoint):
            return
        stored, thread = recorder.checkpoint, recorder.thread
        tasks = SnapshotBuilder(thread, program).tasks(stored)
        payload = {
            "config": recorder.config(),
            "parent_config": _views.parent_config_of(thread.id, stored),
            "values": shown(run.at.values, program.state_keys),
            "metadata": _views.metadata_of(stored),
            "next": [task.name for task in tasks],
            "tasks": [self._due_task(task) for task in tasks],
        }
        self._event("checkpoint", stored.step, payload)

    def _due_task(self, task: PregelTask) -> dict[str, Any]:
        payload: dict[str, Any] = {"id": task.id, "name": task.name}
        if task.error:
            return {**payload, "error": task.error, "state": task.state}
        result, keys = task.result, self._settings.output_keys
        if result and not self._settings.program.is_root:
            if isinstance(keys, str):
                result = result.get(keys)
            else:
                result = {key: value for key, value in result.items() if key in keys}
        if result:
            payload["result"] = result
        return {**payload, "interrupts": tuple(map(_as_dict, task.interrupts)), "state": task.state}

    def _event(self, kind: str, step: int, payload: dict[str, Any]) -> None:
        """The `debug` mode is `tasks` and `checkpoints` together, each chunk with its time."""
        self.emit("checkpoints" if kind == "checkpoint" else "tasks", payload)
        if "debug" in self._modes:
            now = _views.iso_time(time.time())
            self.emit("debug", {"step": step, "timestamp": now, "type": kind, "payload": payload})


def _as_dict(question: Interrupt) -> dict[str, Any]:
    return {"value": question.value, "id": question.id, "response_schema": question.response_schema}
