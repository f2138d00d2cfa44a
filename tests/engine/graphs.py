import operator
from typing import Annotated, Any, TypedDict

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph

THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    n: int
    value: Any


def line(*nodes, schema=State, **options):
    """Compile nodes named a, b, c ... in a row, with history in memory."""
    builder = StateGraph(schema).add_sequence(list(zip("abcdefgh", nodes, strict=False)))
    return builder.add_edge(START, "a").compile(**{"checkpointer": InMemorySaver(), **options})


def side_by_side(*nodes, schema=State, **options):
    builder = StateGraph(schema)
    for name, node in zip("abcdefgh", nodes, strict=False):
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(**{"checkpointer": InMemorySaver(), **options})


def past(graph, key):
    """Return what `key` held at each checkpoint after the input, oldest first."""
    return [s.values.get(key) for s in graph.get_state_history(THREAD)][-2::-1]
