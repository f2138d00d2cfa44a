"""Make the tasks that are due, with whatever an earlier call already got done."""

from collections.abc import Sequence
from typing import Any

from lgkit._engine.history.record import live_targets, live_writes
from lgkit._engine.run import Run
from lgkit._engine.task import Task
from lgkit.checkpoint._records import Outcome


def due_tasks(run: Run) -> list[Task]:
    """Return them in the order in which their writes apply."""
    nodes = run.program.nodes
    tasks = []
    for name in run.agenda.nodes:
        if name in nodes:
            tasks.append(Task(run, nodes[name], name))
    if run.agenda.sends:
        sends: Sequence[Any] = run.agenda.sends
        tasks += [Task(run, nodes[s.node], i, s) for i, s in enumerate(sends) if s.node in nodes]
    if run.outcomes:
        for task in tasks:
            if task.key in run.outcomes:
                _restore(task, run.outcomes[task.key])
    return tasks


def as_listed(tasks: list[Task]) -> list[Task]:
    """Return tasks in the order in which they start: `Send`s first."""
    return sorted(tasks, key=lambda task: not task.was_sent) if tasks[-1].was_sent else tasks


def _restore(task: Task, earlier: Outcome) -> None:
    """Carry over what an earlier call got done, so that only the rest is run."""
    recorder = task.run.recorder
    assert recorder
    task.earlier = earlier
    if earlier.writes is None or earlier.edited:
        return
    keys = task.run.program.keys
    task.frozen = tuple(write for write in earlier.writes if write[0] in keys)
    task.writes = live_writes(task.frozen, recorder.thread)
    if task.node.passes_on:
        task.passed_on = dict(task.writes)
    task.gotos = live_targets(earlier.gotos, recorder.thread)
    task.returned, task.follows_edges = True, not earlier.handled
    if earlier.routes is not None:
        task.routes = live_targets(earlier.routes, recorder.thread)
        task.finished = task.cached = True
