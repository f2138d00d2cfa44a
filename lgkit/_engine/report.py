"""Tell a run's listeners about its tasks and checkpoints."""

import time
from typing import Any

from lgkit._engine.history.snapshots import SnapshotBuilder
from lgkit._engine.run import Run
from lgkit._engine.stream import result_in, shown, update_in
from lgkit._engine.superstep import HANDLER
from lgkit._engine.task import Task, is_fault
from lgkit._engine.writes import Writes
from lgkit.checkpoint import _views
from lgkit.constants import INTERRUPT, START, TAG_HIDDEN
from lgkit.types import Interrupt, PregelTask


def started(task: Task) -> None:
    run = task.run
    if task.name == START or run.modes.isdisjoint(("tasks", "debug")):
        return
    schema = task.node.schema
    state = task.send.arg if task.send else schema.read(shown(run.values, run.program.keys), run)
    payload = {"id": task.id, "name": task.name, "input": state, "triggers": task.triggers}
    metadata = {
        key: value
        for key, value in task.config["metadata"].items()
        if not key.startswith("langgraph_") and key not in ("thread_id", "checkpoint_ns")
    }
    if tags := [tag for tag in run.config.get("tags", ()) if tag != TAG_HIDDEN]:
        metadata["tags"] = tags
    _event(run, "task", task.step, {**payload, "metadata": metadata} if metadata else payload)


def ended(task: Task) -> None:
    if task.name == START:
        return
    run, name = task.run, task.name
    if task.handled_error:
        _task_result(task, task.id, name, task.handled_error, [])
        name = HANDLER + name
    if task.finished and "updates" in run.modes:
        chunk = {name: update_in(task.writes, run.output_keys)}
        run.emit("updates", {**chunk, "__metadata__": {"cached": True}} if task.cached else chunk)
    if interrupts := task.interrupts:
        run.emit("updates", {INTERRUPT: interrupts})
        run.emit_values(interrupts)
    failed = task.failure is not None and is_fault(task.failure)
    if not task.cached and (task.finished or interrupts or failed):
        task_id = _views.task_id(task.id, name) if task.handled_error else task.id
        _task_result(task, task_id, name, task.failure if failed else None, task.writes)


def _task_result(task: Task, task_id: str, name: str, error: Any, writes: Writes) -> None:
    if not task.run.modes.isdisjoint(("tasks", "debug")):
        payload = {
            "id": task_id,
            "name": name,
            "error": error,
            "result": result_in(writes),
            "interrupts": [_as_dict(each) for each in task.interrupts],
        }
        _event(task.run, "task_result", task.step, payload)


def checkpoint(run: Run) -> None:
    recorder = run.recorder
    if not recorder or not recorder.checkpoint or run.modes.isdisjoint(("checkpoints", "debug")):
        return
    stored, thread = recorder.checkpoint, recorder.thread
    tasks = SnapshotBuilder(thread, run.program).tasks(stored)
    payload = {
        "config": _views.config_of(thread.id, stored.origin, stored.id),
        "parent_config": _views.parent_config_of(thread.id, stored),
        "values": shown(run.values, run.state_keys),
        "metadata": _views.metadata_of(stored),
        "next": [task.name for task in tasks],
        "tasks": [_checkpoint_task(run, task) for task in tasks],
    }
    _event(run, "checkpoint", stored.step, payload)


def _checkpoint_task(run: Run, task: PregelTask) -> dict[str, Any]:
    payload: dict[str, Any] = {"id": task.id, "name": task.name}
    if task.error:
        return {**payload, "error": task.error, "state": task.state}
    result, keys = task.result, run.output_keys
    if result and not run.program.is_root:
        if isinstance(keys, str):
            result = result.get(keys)
        else:
            result = {key: value for key, value in result.items() if key in keys}
    if result:
        payload["result"] = result
    return {**payload, "interrupts": tuple(map(_as_dict, task.interrupts)), "state": task.state}


def _as_dict(question: Interrupt) -> dict[str, Any]:
    return {"value": question.value, "id": question.id, "response_schema": question.response_schema}


def _event(run: Run, kind: str, step: int, payload: dict[str, Any]) -> None:
    run.emit("checkpoints" if kind == "checkpoint" else "tasks", payload)
    if "debug" in run.modes:
        now = _views.iso_time(time.time())
        run.emit("debug", {"step": step, "timestamp": now, "type": kind, "payload": payload})
