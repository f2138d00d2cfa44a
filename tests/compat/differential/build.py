"""Turn a described graph into a compiled one, on either runtime."""

import asyncio
import operator
import zlib
from concurrent.futures import wait
from typing import Annotated, TypedDict

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

from tests.compat.runtimes import START, Api

LANGGRAPH = Api("langgraph")


def add_and_wrap(total, more):
    return (total * 3 + more) % 97


def latest(old, new):
    return new or old


class ChildInput(TypedDict):
    # Without `log`, which a child would hand back doubled at every level and every turn of a loop.
    total: Annotated[int, add_and_wrap]
    x: int


class ChildOutput(TypedDict):
    log: Annotated[list, operator.add]
    total: Annotated[int, add_and_wrap]
    said: Annotated[list, latest]


class State(ChildInput, ChildOutput):
    pass


class Outage(Exception):
    pass


class World:
    """What the nodes of one run share."""

    def __init__(self, api, asynchronous):
        self.api, self.asynchronous = api, asynchronous
        self.outage = self.failed = False
        self.calls = []
        self.store = None

    def bias(self, api):
        """Return a number that a node or router has read from somewhere other than the state."""
        return 0

    def runtime_of(self, graph):
        return LANGGRAPH if graph.langgraph else self.api

    def helpers_of(self, node, graph):
        return LANGGRAPH if graph.langgraph != node.borrows else self.api


def update_for(writes, label, number):
    if not writes:
        return None
    values = {"log": [label], "total": number + 1, "x": number}
    return {key: values[key] for key in writes.split()}


def build(graph, world, saver=None):
    if graph.entrypoint:
        return _entrypoint(graph, world, saver)
    schemas = (
        {} if saver is not None else {"input_schema": ChildInput, "output_schema": ChildOutput}
    )
    builder = world.runtime_of(graph).StateGraph(State, **schemas)
    for node in graph.nodes:
        as_node = node.child and not node.called
        action = build(node.child, world) if as_node else _action(node, graph, world)
        builder.add_node(node.name, action, defer=node.defer)
    for name in graph.entry:
        builder.add_edge(START, name)
    for node in graph.nodes:
        for target in node.edges:
            builder.add_edge(node.name, target)
        if node.router:
            builder.add_conditional_edges(node.name, _router(node, graph, world))
    for sources, target in graph.joins:
        builder.add_edge(list(sources), target)
    return builder.compile(
        checkpointer=graph.checkpointer if saver is None else saver,
        interrupt_before=list(graph.before),
        interrupt_after=list(graph.after),
        store=None if saver is None else world.store,
    )


def _number(state):
    return len(state.get("log", ())) + state.get("total", 0) + state.get("x", 0)


def _targets(jump, state, api):
    sends = [api.Send(name, {"x": _number(state) + i}) for i, name in enumerate(jump.send)]
    return [*jump.to, *sends]


def _router(node, graph, world):
    api = world.helpers_of(node, graph)

    def route(state):
        choice = (_number(state) + world.bias(api)) % len(node.router)
        return _targets(node.router[choice], state, api)

    async def route_async(state):
        return route(state)

    return route_async if world.asynchronous else route


def _action(node, graph, world, is_entrypoint=False):
    child = node.child and build(node.child, world)
    api = world.helpers_of(node, graph)
    runtime = world.runtime_of(graph)
    groups = [
        [runtime.task(name=each.name)(_action(each, graph, world)) for each in group]
        for group in node.tasks
    ]

    def begin(state):
        step = api.get_config()["metadata"]["langgraph_step"]
        world.calls.append((node.name, step, _number(state) + world.bias(api)))
        api.get_stream_writer()(f"{node.name} began")

    def finish(state, results, said, previous):
        if node.fails and world.outage:
            world.failed = True
            raise Outage(node.name)
        number = _number(state) % 10
        answers = [api.interrupt(f"{node.name}{number}?{i}") for i in range(node.asks)]
        heard = [line for result in results for line in result.get("log", ())[-2:]]
        label = " ".join([f"{node.name}{number}", *answers, *heard])
        update = update_for(node.writes, _shortened(label), number)
        if node.talks:
            said = said or AIMessage(node.name, id=f"{node.name}{_number(state)}")
            update = {**(update or {}), "said": [said]}
        if is_entrypoint:
            update = {**(update or {}), "log": [_shortened(f"{label} after {previous}")]}
            return runtime.entrypoint.final(value=update, save=f"{previous or ''}+{number}")
        if node.parent_goto:
            return api.Command(graph=api.Command.PARENT, update=update, goto=node.parent_goto)
        if node.goto:
            return api.Command(update=update, goto=_targets(node.goto, state, api))
        return update

    model = node.talks == "model" and FakeListChatModel(responses=[node.name + "!"])

    def act(state, *, previous=None):
        begin(state)
        results = []
        for group in groups:
            futures = [call(_argument(state, results)) for call in group]
            wait(futures)  # On threads, how far the others get after one has raised is a race.
            results += [future.result() for future in futures]
        if child:
            results.append(child.invoke(state))
        return finish(state, results, model and model.invoke("?"), previous)

    async def act_async(state, *, previous=None):
        begin(state)
        results = []
        for group in groups:
            futures = [call(_argument(state, results)) for call in group]
            results += [await future for future in futures]
        if child:
            results.append(await child.ainvoke(state))
        said = model and await model.ainvoke("?")
        if node.fails and world.outage:
            # On the virtual clock: after all other work, and at a moment of this task's own.
            await asyncio.sleep(1 + zlib.crc32(f"{node.name}{_number(state)}".encode()) % 9973)
        return finish(state, results, said, previous)

    return act_async if world.asynchronous else act


def _argument(state, results):
    return {"x": _number(state) + len(results)}


def _shortened(label):
    return label if len(label) <= 40 else f"{label[:34]}~{zlib.crc32(label.encode()) % 9973}"


def _entrypoint(graph, world, saver):
    (node,) = graph.nodes
    function = _action(node, graph, world, is_entrypoint=True)
    function.__name__ = node.name
    store = None if saver is None else world.store
    return world.runtime_of(graph).entrypoint(checkpointer=saver, store=store)(function)
