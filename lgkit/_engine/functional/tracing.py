"""Show a called task to LangChain's callbacks, as a chain inside whatever called it."""

from collections.abc import Mapping
from typing import Any

from lgkit._engine.callbacks import tracer_for
from lgkit._engine.drivers.requests import Flow
from lgkit._engine.functional.called import CalledTask
from lgkit._engine.observer import Observer
from lgkit._engine.task import Task


class _CallTracer(Observer):
    def __init__(self, span: Any) -> None:
        self._span = span

    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        assert isinstance(task, CalledTask)
        yield from self._span.start(dict(task.function.by_name(task.input())))
        task.use_callbacks(self._span.child("seq:step:1"))
        return (yield from self._span.around(work, streams=True))


def tracer_of(task: CalledTask, around: Mapping[str, Any]) -> Observer | None:
    """Return the task's tracer, if a handler listens. `around` is the calling code's config."""
    config = {**task.config, "callbacks": around["callbacks"]}
    tracer, _ = tracer_for(task.name, config, task.settings.asynchronous)
    return tracer and _CallTracer(tracer._run)
