"""The observer behind LangChain's callbacks, and so behind `astream_events` and tracing services.

LangChain calls anything that it reports a *chain*. A run is shown as one, with a chain inside for
each task, and inside that one for each router. Each of these is a `_Span` here.
"""

from collections.abc import Mapping
from contextvars import Context, copy_context
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import CallbackManager
from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)

from lgkit._engine.actions import Action, is_runnable
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.observer import Observer
from lgkit._engine.task import Task
from lgkit._engine.tokens import TokenHandler
from lgkit.constants import START, TAG_HIDDEN


def tracer_for(
    name: str, config: Mapping[str, Any], asynchronous: bool
) -> "tuple[Tracer, None] | tuple[None, CallbackManager]":
    """Return a tracer for the run, or if no handler listens, an idle callback manager.

    Nodes get that manager in their config, because `dispatch_custom_event` fails without one.
    """
    manager = _manager_for(config, asynchronous)
    for handler in [each for each in manager.handlers if isinstance(each, TokenHandler)]:
        manager.remove_handler(handler)  # It is the calling task's, and only hears models.
    if manager.handlers:
        return Tracer(manager, config.get("run_name") or name, config, asynchronous), None
    return None, CallbackManager(
        [],
        parent_run_id=config.get("run_id") or uuid4(),
        tags=[*manager.inheritable_tags],
        inheritable_tags=[*manager.inheritable_tags],
    )


class Tracer(Observer):
    wraps_routers = True

    def __init__(
        self, manager: Any, name: str, config: Mapping[str, Any], asynchronous: bool
    ) -> None:
        self._asynchronous = asynchronous
        self._run = _Span(manager, name, asynchronous, config.get("run_id"))
        self._tasks: dict[Task, _Span] = {}
        self._context: Context | None = None

    def around_run(self, input: Any, work: Flow[Any]) -> Flow[Any]:
        yield from self._run.start(input)
        return (yield from self._run.around(work))

    def step_started(self, tasks: list[Task]) -> None:
        self._context = copy_context()  # The threads of parallel tasks lack it.

    def around_task(self, task: Task, work: Flow[Any]) -> Flow[Any]:
        if task.name == START and not task.node.routers:
            return (yield from work)
        policy, state = task.node.spec.trace_policy, task.input()
        config = {**task.config, "callbacks": self._run.child(f"graph:step:{task.step}")}
        manager = _manager_for(config, self._asynchronous)
        if task.name == START:
            manager.add_tags([TAG_HIDDEN], inherit=False)
        if policy and policy.process_inputs:
            state = policy.process_inputs(state)
        span = _Span(manager, task.name, self._asynchronous, context=self._context)
        yield from span.start(state)
        self._tasks[task] = span
        task.use_callbacks(span.child("seq:step:1"))
        return (yield from span.around(work, policy and policy.process_outputs, streams=True))

    def around_router(self, task: Task, router: Action, call: Call) -> Flow[Any]:
        config: Any = {**task.config, "callbacks": self._tasks[task].child("seq:step:3")}

        def route() -> Flow[Any]:
            task.context.run(var_child_runnable_config.set, config)
            kwargs = {**call.kwargs, "config": config} if "config" in call.kwargs else call.kwargs
            return (yield call._replace(kwargs=kwargs))

        if is_runnable(router.source):  # It reports itself.
            return (yield from route())
        name = "Unnamed" if router.name == "<lambda>" else router.name
        manager = _manager_for(config, self._asynchronous)
        span = _Span(manager, name, self._asynchronous, context=self._context)
        yield from span.start(call.args[0])
        config["callbacks"] = span.child()
        return (yield from span.around(route()))

    def task_ended(self, task: Task) -> None:
        self._tasks.pop(task, None)


def _manager_for(config: Any, asynchronous: bool) -> Any:
    if asynchronous:
        return get_async_callback_manager_for_config(config)
    return get_callback_manager_for_config(config)


class _Span:
    """One chain, under a sync or an async callback manager. Handlers are called in `context`."""

    def __init__(
        self,
        manager: Any,
        name: str,
        asynchronous: bool,
        run_id: Any = None,
        context: Context | None = None,
    ) -> None:
        self._manager, self._context = manager, context
        self._about = {"name": name, "run_id": run_id}
        self._asynchronous = asynchronous
        self._run: Any = None

    def _tell(self, method: Any, *args: Any, **kwargs: Any) -> Call:
        plain, coroutine = (None, method) if self._asynchronous else (method, None)
        context = copy_context() if self._context is None else self._context.copy()
        return Call(plain, coroutine, args, kwargs, context)

    def start(self, inputs: Any) -> Flow[None]:
        self._run = yield self._tell(self._manager.on_chain_start, None, inputs, **self._about)

    def child(self, tag: str | None = None) -> Any:
        return self._run.get_child(tag)

    def around(self, work: Flow[Any], shown: Any = None, *, streams: bool = False) -> Flow[Any]:
        """Do `work`, and report how it ended. `shown` turns its result into what is reported."""
        try:
            result = yield from work
        except GeneratorExit:
            raise
        except BaseException as error:
            yield self._tell(self._run.on_chain_error, error)
            raise
        output = shown(result) if shown else result
        if streams and self._asynchronous:
            yield self._stream(output)
        yield self._tell(self._run.on_chain_end, output)
        return result

    def _streamers(self) -> list[Any]:
        handlers = self._run.handlers
        return [
            h
            for h in handlers
            if hasattr(h, "tap_output_aiter") and not isinstance(h, TokenHandler)
        ]

    def _stream(self, output: Any) -> Call:
        """Make `astream_events` report the output as the chain's one chunk."""

        async def once() -> Any:
            yield output

        async def report() -> None:
            for handler in self._streamers():
                async for _ in handler.tap_output_aiter(self._run.run_id, once()):
                    pass

        return self._tell(report)
