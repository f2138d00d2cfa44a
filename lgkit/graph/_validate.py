"""Refuse a graph that cannot run, naming what is wrong and the nearest thing that is right."""

from collections.abc import Iterable

from lgkit._engine.actions import Action
from lgkit._engine.blueprint import Blueprint, NodeSpec
from lgkit._engine.policies import cannot_time
from lgkit._names import suggest
from lgkit.constants import END, START


def check_name(name: str) -> None:
    if name in (START, END):
        raise ValueError(f"Node {name!r} is reserved. Choose another name.")
    for character in "|:":
        if character in name:
            raise ValueError(
                f"{character!r} is a reserved character and is not allowed in the node name "
                f"{name!r}: it separates the levels of nested graphs. Use '_' or a space."
            )


def check_timeout(spec: NodeSpec) -> None:
    if spec.timeout and Action(spec.action).coroutine is None:
        raise ValueError(cannot_time(spec.name))


def validate(blueprint: Blueprint, breakpoints: Iterable[str]) -> None:
    nodes = blueprint.nodes

    def require(name: str, role: str, also: str | None) -> None:
        if name not in nodes and name != also:
            if also and str(name).strip("_ ").casefold() == also.strip("_"):
                raise ValueError(
                    f"{role} unknown node {name!r}. Write the constant "
                    f"{also.strip('_').upper()}, without quotes; it comes from lgkit.graph."
                )
            choices = [*nodes, also] if also else list(nodes)
            raise ValueError(
                f"{role} unknown node {name!r}. {suggest(name, choices)} "
                "Correct the name, or add the node with add_node."
            )

    edges = [*blueprint.edges, *((s, j.target) for j in blueprint.joins for s in j.sources)]
    for source, target in edges:
        require(source, f"Found edge to {target!r} starting at", START)
        require(target, f"Found edge from {source!r} ending at", END)
    for router in blueprint.routers:
        require(router.source, f"Found edge with the router {router.name} starting at", START)
        targets = [*(router.path_map or {}).values(), *filter(None, [router.default])]
        for target in targets:
            require(target, f"The router {router.name} after {router.source!r} leads to", END)
    for name, spec in nodes.items():
        for target in spec.destinations or ():
            require(target, f"Found edge from {name!r}, among its destinations, ending at", END)
    for name in breakpoints:
        require(name, "Interrupt node not found: a breakpoint is set on", None)
    if START not in {source for source, _ in edges} | {r.source for r in blueprint.routers}:
        raise ValueError(
            "Graph must have an entrypoint: add at least one edge from START, as in "
            f"add_edge(START, {next(iter(nodes), 'first_node')!r})."
        )
