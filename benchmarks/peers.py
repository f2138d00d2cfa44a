"""The counting loop on two runtimes with APIs of their own."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.workloads import Metrics, Subject, check, timed


def burr_loop(subject: Subject, kind: str) -> Metrics:
    from burr.core import ApplicationBuilder, Condition, State, action, default, persistence

    steps = 1000 * subject.scale

    @action(reads=["n"], writes=["n"])
    def step(state: State) -> State:
        return state.update(n=state["n"] + 1)

    @action(reads=[], writes=[])
    def done(state: State) -> State:
        return state

    # A function, since Burr compiles and evaluates a condition given as text on every step.
    more = Condition.lmda(lambda state: state["n"] < steps, ["n"])
    builder = ApplicationBuilder().with_actions(step=step, done=done)
    builder = builder.with_transitions(("step", "step", more), ("step", "done", default))
    builder = builder.with_state(n=0).with_entrypoint("step")
    builder = builder.with_identifiers(app_id="t", partition_key="p")
    if kind == "memory":
        builder = builder.with_state_persister(persistence.InMemoryPersister())
    elif kind == "sqlite":
        persister = persistence.SQLitePersister(str(subject.folder / "burr.db"))
        persister.initialize()
        builder = builder.with_state_persister(persister)
    application = builder.build()
    ms, (_, _, state) = timed(lambda: application.run(halt_after=["done"]))
    check(state["n"], steps)
    return {"us/step": ms * 1e3 / steps, **subject.disk()}


def pydantic_graph_loop(subject: Subject) -> Metrics:
    from pydantic_graph import GraphBuilder

    @dataclass
    class Count:
        n: int = 0

    steps = 1000 * subject.scale
    builder = GraphBuilder(state_type=Count, output_type=int, auto_instrument=False)

    @builder.step
    async def step(context: Any) -> int:
        context.state.n += 1
        return context.state.n

    again = builder.match(int, matches=lambda n: n < steps).to(step)
    decision = builder.decision().branch(again).branch(builder.match(int).to(builder.end_node))
    builder.add(
        builder.edge_from(builder.start_node).to(step), builder.edge_from(step).to(decision)
    )
    graph = builder.build()
    ms, result = timed(lambda: asyncio.run(graph.run(state=Count())))
    check(result, steps)
    return {"us/step": ms * 1e3 / steps}


PEERS: dict[str, dict[str, Callable[[Subject], Metrics]]] = {
    "burr": {
        f"loop-{kind}": partial(burr_loop, kind=kind) for kind in ("none", "memory", "sqlite")
    },
    "pydantic_graph": {"loop-none": pydantic_graph_loop},
}
