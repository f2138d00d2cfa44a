"""Random graphs over every channel give one result on both runtimes, with either's classes."""

import operator
import random
import warnings
from typing import Annotated, TypedDict

import pytest

from tests.compat.runtimes import END, THREAD, Api, history

pytest.importorskip("langgraph")


def batched(current, writes):
    return [*current, *(item for write in writes for item in write)]


def state_class(channels):
    class State(TypedDict, total=False):
        last: Annotated[int, channels.LastValue]
        total: Annotated[int, channels.BinaryOperatorAggregate(int, operator.add)]
        news: Annotated[list, channels.Topic]
        archive: Annotated[list, channels.Topic(int, accumulate=True)]
        brief: Annotated[int, channels.EphemeralValue]
        loose: Annotated[int, channels.EphemeralValue(int, guard=False)]
        private: Annotated[int, channels.UntrackedValue(int, guard=False)]
        anything: Annotated[int, channels.AnyValue]
        delta: Annotated[list, channels.DeltaChannel(batched)]

    return State


def random_update(rng, leave_out=()):
    number = rng.randrange(100)
    choices = dict.fromkeys(["total", "loose", "private", "anything"], number)
    choices |= {key: rng.choice([number, [], [number, -number]]) for key in ("news", "archive")}
    choices |= {"delta": [number], "last": number, "brief": number}
    rate = rng.choice([0, 0.2, 0.5])
    return {k: v for k, v in choices.items() if rng.random() < rate and k not in leave_out}


def play(lg, channels, seed):
    """Build the seed's graph, drive it, and return all that a program can see."""
    rng, seen, schema = random.Random(seed), [], state_class(channels)

    def node(name, alone):
        update = random_update(rng, () if alone else ("last", "brief"))
        asks, fails = rng.random() < 0.15, [alone and rng.random() < 0.1]

        def act(state):
            seen.append((name, dict(state)))
            if asks:
                lg.interrupt(name)
            if fails and fails.pop():
                raise OSError(name)
            return update

        return act

    def router(name, following, sends):
        def route(state):
            # LangGraph shows a router the empty list that its node wrote to an empty topic.
            state = {key: value for key, value in state.items() if value != []}
            seen.append((f"after {name}", state))
            return [lg.Send(target, dict(state)) for target in following] if sends else following

        return route

    widths = [rng.choice([1, 1, 2]) for _ in range(rng.randint(2, 4))]
    layers = [[f"n{depth}{i}" for i in range(width)] for depth, width in enumerate(widths)]
    builder = lg.StateGraph(schema)
    for layer, following in zip(layers, [*layers[1:], [END]], strict=True):
        for name in layer:
            builder.add_node(name, node(name, len(layer) == 1))
            if rng.random() < 0.4:
                sends = len(layer) == 1 and following != [END] and rng.random() < 0.4
                builder.add_conditional_edges(name, router(name, following, sends))
            else:
                for target in following:
                    builder.add_edge(name, target)
    for name in layers[0]:
        builder.set_entry_point(name)
    graph = lg.save(builder, interrupt_before=rng.choice([[], [], layers[-1]]))

    shown, state, amended = [], None, False
    for _ in range(5):
        given = random_update(rng)
        update = random_update(rng, ["private"])
        streams, choice = rng.random() < 0.5, rng.random()
        if state and state.interrupts:
            answers = dict.fromkeys((question.id for question in state.interrupts), "yes")
            given = lg.Command(resume=answers)
        elif state and state.next:
            given = lg.Command(update=given) if given and choice < 0.3 else None
            amended |= given is not None
        elif state and choice < 0.4:
            graph.update_state(THREAD, update, as_node=layers[0][0])
            shown.append(graph.get_state(THREAD).values)
            given = None
        # Unless it stores at once, LangGraph may store a topic with the next step's items in it.
        try:
            if streams:
                chunks = list(graph.stream(given, THREAD, stream_mode="values", durability="sync"))
                shown.append([chunk for chunk in chunks if "__interrupt__" not in chunk])
            else:
                result = graph.invoke(given, THREAD, durability="sync") or {}
                shown.append({key: result[key] for key in result if key != "__interrupt__"})
        except OSError as error:
            shown.append(str(error))
        state = graph.get_state(THREAD)
        # LangGraph leaves these out while some tasks of the step have finished and others have not.
        partly = len(state.next) < len(state.tasks)
        hidden = ("news", "brief", "loose", "anything") if partly else ()
        values = {key: value for key, value in state.values.items() if key not in hidden}
        shown.append((values, sorted(seen, key=lambda call: call[0])))
        seen.clear()
    # For Command(update=...), LangGraph changes a checkpoint and lgkit adds one.
    return shown, [] if amended else [snapshot.values for snapshot in history(graph)]


@pytest.mark.parametrize("seed", [*range(40), 334])
def test_a_random_graph_gives_what_langgraph_gives(seed):
    original, kit = Api("langgraph"), Api("lgkit")
    with warnings.catch_warnings(action="error"):
        expected = play(original, original.module("channels"), seed)
        assert play(kit, original.module("channels"), seed) == expected
        assert play(kit, kit.module("channels"), seed) == expected
        assert play(original, kit.module("channels"), seed) == expected
