"""History shows what each step left, whatever nodes and callers do to the objects afterwards."""

import copy
import gc
import threading
import tracemalloc
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, RemoveMessage

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.errors import InvalidUpdateError, ThreadConflictError
from lgkit.graph import END, START, MessagesState, StateGraph
from lgkit.graph.message import REMOVE_ALL_MESSAGES, add_messages
from lgkit.types import Command, Overwrite, interrupt
from tests.engine.graphs import THREAD, State, line, past, side_by_side


def looping(schema, node, steps):
    counter = iter(range(steps + 1))
    builder = StateGraph(schema).add_node("a", node).add_edge(START, "a")
    builder.add_conditional_edges("a", lambda _: "a" if next(counter) < steps - 1 else END)
    return builder.compile(InMemorySaver())


def test_an_edit_in_place_reaches_the_last_checkpoint_and_no_earlier_one():
    graph = line(lambda s: {"value": {"seen": []}}, lambda s: s["value"]["seen"].append(1))
    assert graph.invoke({}, THREAD)["value"] == {"seen": [1]}
    assert past(graph, "value") == [None, {"seen": []}, {"seen": [1]}]


def test_an_edit_in_place_is_kept_at_a_breakpoint():
    graph = line(lambda s: s["log"].append("sly"), lambda s: None, interrupt_before=["b"])
    graph.invoke({"log": ["in"]}, THREAD)
    assert graph.invoke(None, THREAD)["log"] == ["in", "sly"]


def test_an_edit_in_place_is_kept_when_a_later_node_asks():
    def ask(state):
        state["log"].append("asking")
        return {"n": interrupt("?")}

    graph = line(lambda s: s["log"].append("sly"), ask)
    graph.invoke({"log": []}, THREAD)
    assert graph.invoke(Command(resume=1), THREAD)["log"] == ["sly", "asking"]


def test_an_edit_in_place_that_an_unforeseen_pause_would_lose_is_named():
    def helper():
        return interrupt("?")

    graph = line(lambda s: s["log"].append("sly"), lambda s: {"n": helper()})
    with pytest.warns(UserWarning, match="'log' in place before the run paused at 'b'"):
        graph.invoke({"log": []}, THREAD)


@pytest.mark.parametrize(
    "edit",
    [
        lambda messages: setattr(messages[3], "content", "edited"),
        lambda messages: messages[3].additional_kwargs.update(n=True),
        lambda messages: setattr(messages[3], "extra", 1),
        lambda messages: setattr(messages[-1], "content", "edited"),
        lambda messages: messages.insert(0, messages.pop(5)),
        lambda messages: messages.append(AIMessage("more")),
        lambda messages: messages.remove(messages[-1]),
    ],
)
def test_an_edit_in_place_to_a_long_conversation_reaches_the_last_checkpoint(edit):
    edits = [edit, lambda messages: None]
    graph = line(lambda s: edits.pop()(s["messages"]), schema=MessagesState)
    opening = [AIMessage(str(i), additional_kwargs={"n": 1}) for i in range(40)]
    graph.invoke({"messages": opening}, THREAD)
    result = graph.invoke({"messages": "next"}, THREAD)
    assert repr(graph.get_state(THREAD).values) == repr(result)
    assert repr(past(graph, "messages")[1]) == repr(opening)


def test_editing_a_result_or_a_snapshot_changes_nothing_stored():
    graph = line(lambda s: {"log": [{"k": 1}]})
    graph.invoke({}, THREAD)["log"][0]["k"] = 2
    graph.get_state(THREAD).values["log"][0]["k"] = 3
    next(graph.get_state_history(THREAD)).values["log"][0]["k"] = 4
    assert graph.get_state(THREAD).values["log"] == [{"k": 1}]


def test_equal_values_of_another_type_are_a_change():
    graph = line(*(lambda s, v=v: {"value": [v, v, v]} for v in (1, True, 1.0)))
    graph.invoke({}, THREAD)
    assert [type(value[0]) for value in past(graph, "value")[1:]] == [int, bool, float]


def test_a_reducer_that_works_in_place_is_applied_once_for_each_write():
    def extend(old, new):
        old.extend(new)
        return old

    builder = StateGraph(TypedDict("S", {"log": Annotated[list, extend]}))
    for name in "ab":
        builder.add_node(name, lambda s, name=name: {"log": [name]}).add_edge(START, name)
        builder.add_conditional_edges(name, lambda s, name=name: END if s["log"] == [name] else 0)
    graph = builder.compile(InMemorySaver())
    assert graph.invoke({}, THREAD)["log"] == ["a", "b"]
    assert past(graph, "log") == [[], ["a", "b"]]


def test_a_command_input_leaves_the_paused_checkpoint_as_it_was():
    graph = line(lambda s: {"log": [interrupt("?"), s["n"]]})
    graph.invoke({"n": 1}, THREAD)
    paused = graph.get_state(THREAD)
    assert graph.invoke(Command(resume="x", update={"n": 2}), THREAD)["log"] == ["x", 2]
    assert graph.get_state(paused.config).values == paused.values
    assert graph.invoke(Command(resume="y"), paused.config)["log"] == ["y", 1]


def test_conflicting_writes_leave_a_thread_that_can_be_read_and_run_again():
    writes = [{"n": 2}]
    graph = side_by_side(lambda s: {"n": 1}, lambda s: writes.pop() if writes else None)
    with pytest.raises(InvalidUpdateError, match=r"'n'.*'a', 'b'"):
        graph.invoke({"n": 0}, THREAD)
    assert graph.get_state(THREAD).next == ("a", "b")
    assert graph.invoke(None, THREAD)["n"] == 1


def test_a_second_writer_gets_an_error_and_hides_nothing():
    def overtaken(state):
        other = threading.Thread(target=graph.update_state, args=(THREAD, {"n": 7}))
        other.start()
        other.join()
        return {"n": 1}

    graph = line(overtaken)
    with pytest.raises(ThreadConflictError, match="'t'"):
        graph.invoke({"n": 0}, THREAD)
    assert graph.get_state(THREAD).values["n"] == 7


def test_a_value_that_cannot_be_copied_is_named_once():
    graph = line(lambda s: {"value": threading.Lock()}, lambda s: {"value": threading.Lock()})
    with pytest.warns(UserWarning, match=r"'a' put a lock in 'value'") as caught:
        graph.invoke({}, THREAD)
    assert len(caught) == 1


MOVES = st.lists(
    st.tuples(
        st.sampled_from(["add", "two", "replace", "edit", "remove", "clear", "all", "overwrite"]),
        st.integers(0, 9),
    ),
    min_size=1,
    max_size=12,
)


def message_update(move, position, messages, text):
    target = messages[position % len(messages)] if messages else None
    new = AIMessage(text, id=text)
    if move == "two":
        return [new, AIMessage(text, id=f"{text}+")]
    if move == "clear":
        return [RemoveMessage(id=REMOVE_ALL_MESSAGES), new]
    if move == "all":
        return [*messages, new]
    if move == "overwrite":
        return Overwrite(messages[::-1])
    if move == "add" or target is None:
        return new
    if move == "edit":
        target.content = text
        return [target]
    return [AIMessage(text, id=target.id) if move == "replace" else RemoveMessage(id=target.id)]


@given(MOVES)
@settings(max_examples=150)
def test_the_fast_path_for_messages_stores_what_the_plain_reducer_gives(moves):
    steps, expected = iter(enumerate(moves)), [[]]

    def node(state):
        number, (move, position) = next(steps)
        plain = copy.deepcopy(expected[-1])
        update = message_update(move, position, plain, f"m{number}")
        expected.append(update.value if move == "overwrite" else add_messages(plain, update))
        return {"messages": message_update(move, position, state["messages"], f"m{number}")}

    graph = looping(MessagesState, node, len(moves))
    assert graph.invoke({"messages": []}, THREAD)["messages"] == expected[-1]
    assert past(graph, "messages") == expected


@given(st.lists(st.lists(st.integers(0, 3), max_size=8), min_size=1, max_size=50))
def test_any_sequence_of_lists_reads_back(lists):
    pending = iter(lists)
    graph = looping(State, lambda s: {"value": next(pending)}, len(lists))
    graph.invoke({}, THREAD)
    assert past(graph, "value")[1:] == lists


def held_by(run):
    tracemalloc.start()
    try:
        kept = run()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], kept
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", ["log", "value"])
def test_a_growing_list_costs_what_was_added(key):
    def chat(steps):
        def node(state):
            old = state.get(key, [])
            new = [f"{len(old):500}"]
            return {key: new if key == "log" else old + new}

        graph = looping(State, node, steps)
        graph.invoke({}, THREAD)
        return graph

    chat(2)
    assert held_by(lambda: chat(400))[0] < 5 * held_by(lambda: chat(100))[0]


def test_a_large_value_is_held_once_however_often_it_is_returned():
    def run():
        graph = looping(State, lambda s: {"value": s["value"]}, 20)
        graph.invoke({"value": {"blob": bytes(1_000_000)}}, THREAD)
        return graph

    assert held_by(run)[0] < 1_500_000
