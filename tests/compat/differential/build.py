"""Turn a described graph into a compiled one, on either runtime."""

import asyncio
import operator
import zlib
from typing import Annotated, TypedDict

from tests.compat.runtimes import START


def add_and_wrap(total, more):
    return (total * 3 + more) % 97


class ChildInput(TypedDict):
    # Without `log`, which a child would hand back doubled at every level and every turn of a loop.
    total: Annotated[int, add_and_wrap]
    x: int


class ChildOutput(TypedDict):
    log: Annotated[list, operator.add]
    total: Annotated[int, add_and_wrap]


class State(ChildInput, ChildOutput):
    pass


class Outage(Exception):
    pass


class World:
    """What the nodes of one run share."""

    def __init__(self, api, asynchronous):
        self.api, self.asynchronous = api, asynchronous
        self.outage = False
        self.calls = []


def update_for(writes, label, number):
    if not writes:
        return None
    values = {"log": [label], "total": number + 1, "x": number}
    return {key: values[key] for key in writes.split()}


def build(graph, world, saver=None):
    schemas = (
        {} if saver is not None else {"input_schema": ChildInput, "output_schema": ChildOutput}
    )
    builder = world.api.StateGraph(State, **schemas)
    for node in graph.nodes:
        builder.add_node(node.name, _action(node, world), defer=node.defer)
    for name in graph.entry:
        builder.add_edge(START, name)
    for node in graph.nodes:
        for target in node.edges:
            builder.add_edge(node.name, target)
        if node.router:
            builder.add_conditional_edges(node.name, _router(node, world))
    for sources, target in graph.joins:
        builder.add_edge(list(sources), target)
    return builder.compile(
        checkpointer=graph.checkpointer if saver is None else saver,
        interrupt_before=list(graph.before),
        interrupt_after=list(graph.after),
    )


def _number(state):
    return len(state.get("log", ())) + state.get("total", 0) + state.get("x", 0)


def _targets(jump, state, api):
    sends = [api.Send(name, {"x": _number(state) + i}) for i, name in enumerate(jump.send)]
    return [*jump.to, *sends]


def _router(node, world):
    def route(state):
        return _targets(node.router[_number(state) % len(node.router)], state, world.api)

    async def route_async(state):
        return route(state)

    return route_async if world.asynchronous else route


def _action(node, world):
    api = world.api
    child = node.child and build(node.child, world)
    if child and not node.called:
        return child

    def begin(state, config):
        world.calls.append((node.name, config["metadata"]["langgraph_step"], _number(state)))
        api.get_stream_writer()(f"{node.name} began")

    def finish(state, from_child):
        if node.fails and world.outage:
            raise Outage(node.name)
        number = _number(state) % 10
        answers = [api.interrupt(f"{node.name}{number}?{i}") for i in range(node.asks)]
        label = " ".join([f"{node.name}{number}", *answers, *from_child.get("log", ())[-2:]])
        update = update_for(node.writes, label[:40], number)
        if node.parent_goto:
            return api.Command(graph=api.Command.PARENT, update=update, goto=node.parent_goto)
        if node.goto:
            return api.Command(update=update, goto=_targets(node.goto, state, api))
        return update

    def act(state, config):
        begin(state, config)
        return finish(state, child.invoke(state) if child else {})

    async def act_async(state, config):
        begin(state, config)
        from_child = await child.ainvoke(state) if child else {}
        if node.fails and world.outage:
            # On the virtual clock: after all other work, and at a moment of this task's own.
            await asyncio.sleep(1 + zlib.crc32(f"{node.name}{_number(state)}".encode()) % 9973)
        return finish(state, from_child)

    return act_async if world.asynchronous else act
