"""Show a run, its nodes and its routers to LangChain's callback handlers as nested chains."""

from collections.abc import Mapping
from contextvars import copy_context
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import CallbackManager
from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    var_child_runnable_config,
)

from lgkit._engine import policies
from lgkit._engine.actions import Action, is_runnable
from lgkit._engine.drivers.requests import Call, Flow
from lgkit._engine.run import Run
from lgkit._engine.tap import TokenHandler
from lgkit._engine.task import Task
from lgkit.constants import START, TAG_HIDDEN


class Span:
    """One chain run, under either kind of callback manager."""

    def __init__(self, asynchronous: bool) -> None:
        self._asynchronous = asynchronous
        self._run: Any = None

    def manager_for(self, config: Mapping[str, Any]) -> Any:
        loose: Any = config
        if self._asynchronous:
            return get_async_callback_manager_for_config(loose)
        return get_callback_manager_for_config(loose)

    def _tell(self, method: Any, *args: Any, **kwargs: Any) -> Call:
        plain, coroutine = (None, method) if self._asynchronous else (method, None)
        return Call(plain, coroutine, args, kwargs, copy_context())

    def start(self, manager: Any, name: str, inputs: Any, run_id: Any = None) -> Flow[None]:
        self._run = yield self._tell(manager.on_chain_start, None, inputs, name=name, run_id=run_id)

    def child(self, tag: str | None = None) -> Any:
        return self._run.get_child(tag)

    def around(self, work: Flow[Any], shown: Any = None, *, streams: bool = False) -> Flow[Any]:
        try:
            result = yield from work
        except GeneratorExit:
            raise
        except BaseException as error:
            yield self._tell(self._run.on_chain_error, error)
            raise
        output = shown(result) if shown else result
        if streams and self._asynchronous:
            yield self.stream(output)
        yield self._tell(self._run.on_chain_end, output)
        return result

    def _streamers(self) -> list[Any]:
        handlers = self._run.handlers
        return [
            h
            for h in handlers
            if hasattr(h, "tap_output_aiter") and not isinstance(h, TokenHandler)
        ]

    def stream(self, output: Any) -> Call:
        """Make `astream_events` report the output as the chain's one chunk."""

        async def once() -> Any:
            yield output

        async def report() -> None:
            for handler in self._streamers():
                async for _ in handler.tap_output_aiter(self._run.run_id, once()):
                    pass

        return self._tell(report)


def traced_run(run: Run, input: Any, work: Flow[Any]) -> Flow[Any]:
    span = Span(run.asynchronous)
    manager = span.manager_for(run.config)
    for tap in [handler for handler in manager.handlers if isinstance(handler, TokenHandler)]:
        manager.remove_handler(tap)
    if not manager.handlers:
        run.idle_callbacks = CallbackManager(
            [],
            parent_run_id=run.config.get("run_id") or uuid4(),
            tags=[*manager.inheritable_tags],
            inheritable_tags=[*manager.inheritable_tags],
        )
        return (yield from work)
    name = run.config.get("run_name") or run.graph.name
    yield from span.start(manager, name, input, run.config.get("run_id"))
    run.span = span
    return (yield from span.around(work))


def traced_task(task: Task, work: Flow[Any]) -> Flow[None]:
    run, config = task.run, task.full_config
    task.tap = tap = TokenHandler(task) if policies.needs_tap(task) else None
    if run.span and (task.name != START or task.node.routers):
        task.span = span = Span(run.asynchronous)
        policy = task.node.spec.trace_policy
        state = _input_of(task)
        manager = span.manager_for(
            {**config, "callbacks": run.span.child(f"graph:step:{task.step}")}
        )
        if task.name == START:
            manager.add_tags([TAG_HIDDEN], inherit=False)
        if policy and policy.process_inputs:
            state = policy.process_inputs(state)
        yield from span.start(manager, task.name, state)
        config["callbacks"] = span.child("seq:step:1")
        work = span.around(work, policy and policy.process_outputs, streams=True)
    if tap:
        # A manager and not a list, since LangChain joins two lists without removing repeats.
        manager = config["callbacks"]
        config["callbacks"] = manager.copy() if manager else CallbackManager([])
        config["callbacks"].add_handler(tap)
        tap.note_input(_input_of(task))
    yield from work


def _input_of(task: Task) -> Any:
    run = task.run
    if task.send or task.name == START:
        return task.send.arg if task.send else run.input
    return task.node.schema.read(run.values, run)


def traced_router(task: Task, action: Action, call: Call) -> Flow[Any]:
    assert task.span
    config: Any = {**task.full_config, "callbacks": task.span.child("seq:step:3")}

    def route() -> Flow[Any]:
        task.context.run(var_child_runnable_config.set, config)
        kwargs = {**call.kwargs, "config": config} if "config" in call.kwargs else call.kwargs
        return (yield call._replace(kwargs=kwargs))

    if is_runnable(action.source):
        return (yield from route())
    span = Span(task.run.asynchronous)
    name = "Unnamed" if action.name == "<lambda>" else action.name
    yield from span.start(span.manager_for(config), name, call.args[0])
    config["callbacks"] = span.child()
    return (yield from span.around(route()))
