"""One handle for either runtime, so that the same test runs on lgkit and on LangGraph."""

import importlib
import itertools
import operator
from typing import Annotated, TypedDict

START, END = "__start__", "__end__"
THREAD = {"configurable": {"thread_id": "t"}}
PATIENCE = 20
"""Seconds to wait for an event that must come. Only a failing test waits this long."""

_MODULES = (
    "graph",
    "types",
    "errors",
    "config",
    "runtime",
    "managed",
    "graph.message",
    "checkpoint.memory",
    "store.memory",
    "store.base",
    "cache.memory",
    "prebuilt",
    "func",
)


class State(TypedDict):
    log: Annotated[list, operator.add]
    x: int


class Api:
    """`Api("lgkit").Send` is `lgkit.types.Send`, and so on for every public name."""

    def __init__(self, package):
        self.package = package

    def __getattr__(self, name):
        if not name.startswith("_"):
            for path in _MODULES:
                module = self.module(path)
                if hasattr(module, name):
                    setattr(self, name, getattr(module, name))
                    return getattr(module, name)
        raise AttributeError(f"{self.package} has no {name}")

    def module(self, path):
        return importlib.import_module(f"{self.package}.{path}")

    def builder(self, edges, schema=State, /, **actions):
        """Build from text such as "a>b>c d": each chain starts at START, or at a node seen before.

        A node logs its own name unless `actions` gives a function, or a dict of `add_node`
        arguments. A name in `actions` alone becomes a node without edges.
        """
        chains = [chain.split(">") for chain in edges.split()]
        builder = self.StateGraph(schema)
        for name in dict.fromkeys([*(name for chain in chains for name in chain), *actions]):
            given = actions.get(name, {})
            options = dict(given) if isinstance(given, dict) else {"action": given}
            builder.add_node(name, options.pop("action", mark(name)), **options)
        seen = set()
        for chain in chains:
            path = chain if chain[0] in seen else [START, *chain]
            for source, target in itertools.pairwise(path):
                builder.add_edge(source, target)
            seen.update(chain)
        return builder

    def graph(self, edges, schema=State, /, **actions):
        return self.builder(edges, schema, **actions).compile()

    def saved(self, edges, schema=State, /, **actions):
        return self.save(self.builder(edges, schema, **actions))

    def save(self, builder, **options):
        return builder.compile(checkpointer=self.InMemorySaver(), **options)

    def asking(self, *questions):
        """Return a node that logs the answer to each question."""
        return lambda state: {"log": [self.interrupt(question) for question in questions]}


def mark(label):
    return lambda state: {"log": [label]}


def failing(*errors, then="ok"):
    """Return a node that raises each error in turn, and afterwards logs `then`."""
    left = list(errors)

    def node(state):
        if left:
            raise left.pop(0)
        return {"log": [then]}

    return node


def questions(result):
    return sorted(pause.value for pause in result.get("__interrupt__", ()))


def history(graph, config=THREAD):
    """Return the snapshots, oldest first."""
    return list(graph.get_state_history(config))[::-1]


def outline(graph, config=THREAD):
    return [(s.metadata["step"], s.metadata["source"], s.next) for s in history(graph, config)]


def before(graph, *nodes, config=THREAD):
    return next(s for s in graph.get_state_history(config) if s.next == nodes)


async def collect(stream):
    return [chunk async for chunk in stream]
