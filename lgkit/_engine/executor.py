"""Run a node on a `concurrent.futures.Executor`, which may be another process or machine.

The node goes out with its state, and one report comes back. Routers, reducers, retries and
history stay with the run. `worker.py` is the other end.
"""

import asyncio
import pickle
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from lgkit._engine import worker
from lgkit._engine.actions import Action
from lgkit._engine.drivers import threads
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.program import graph_of
from lgkit._engine.task import Task
from lgkit._langgraph import PREFIX
from lgkit.checkpoint._records import NOTHING


def stays_here(action: Action) -> bool:
    """A subgraph or a prebuilt node needs the run's history and streams, so it cannot leave."""
    home = type(action.source).__module__.partition(".")[0]
    return home == "lgkit" or graph_of(action.source) is not None


def call(executor: Executor, task: Task, action: Action, local: Call) -> Flow[Any]:
    """Make the call `local` on the executor, and return its result."""
    if isinstance(executor, ThreadPoolExecutor):
        return (yield _result_of(partial(executor.submit, threads.serve, local)))
    offered = task.answers_for_worker()
    job = _pack(task, action, local.args[0], offered)
    try:
        report: worker.Report = yield _result_of(partial(executor.submit, worker.work, job))
    except Exception as error:
        error.add_note(
            f"The executor could not run node {task.name!r}. Earlier steps are kept: once it has "
            "workers again, invoke(None, config) continues."
        )
        raise
    task.note_asked_on_worker(report.asked, report.answered)
    for chunk in pickle.loads(report.chunks):
        task.write_custom(chunk)
    if report.failure:
        raise report.failure.rebuilt()
    return pickle.loads(report.result)


def _pack(task: Task, action: Action, state: Any, answers: dict[str, Any]) -> bytes:
    settings = task.settings
    if "store" in action.injected and settings.store is not None:
        raise _refusal(task, "the store", "a worker would only change its own copy")
    if task.timeout:
        raise _refusal(task, "its timeout", "a task on a worker cannot be cancelled")
    configurable = {
        key: value
        for key, value in task.config["configurable"].items()
        if not str(key).startswith(PREFIX)
    }
    config = {**task.config, "configurable": configurable, "callbacks": None}
    info = task.runtime.execution_info
    job = worker.Job(task.name, action.source, state, config, settings.context, info, answers)
    try:
        return cloudpickle.dumps(job)  # type: ignore[no-any-return]
    except Exception as error:
        suspects = {
            **worker.parts_of("its function", action.source),
            **worker.parts_of("the state", state),
            **worker.parts_of("the context", settings.context),
            **worker.parts_of("the config", configurable),
        }
        raise _refusal(task, worker.first_unpicklable(suspects), str(error)) from None


def _refusal(task: Task, what: str, cause: str) -> TypeError:
    return TypeError(
        f"Node {task.name!r} cannot be sent to a worker because of {what}: {cause}. "
        "Create such things inside the node, or compile without an executor."
    )


def _result_of(submit: Callable[[], "Future[Any]"]) -> Call:
    def wait() -> Any:
        future = submit()
        try:
            return future.result()
        finally:
            future.cancel()

    async def await_() -> Any:
        return await asyncio.wrap_future(await asyncio.to_thread(submit))

    return Call(wait, await_, (), NOTHING, copy_context())
