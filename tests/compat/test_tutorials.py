"""Details that tutorials lean on, and the places where a ported one behaves otherwise."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda

from tests.compat.runtimes import END, THREAD, collect, history

BLOCKS = [{"type": "text", "text": "a"}]


@pytest.mark.parametrize(
    "result, content",
    [
        (["a", "中"], '["a", "中"]'),
        (("a", "b"), '["a", "b"]'),
        (["b", *BLOCKS], '["b", {"type": "text", "text": "a"}]'),
        (BLOCKS, BLOCKS),
        ([], []),
    ],
)
def test_a_tools_list_is_json_unless_it_is_content_blocks(lg, result, content):
    def search():
        """Search."""
        return result

    asking = AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}])
    graph = lg.graph("t", lg.MessagesState, t=lg.ToolNode([search]))
    assert graph.invoke({"messages": [asking]})["messages"][-1].content == content


@pytest.mark.filterwarnings("ignore")
def test_an_interrupts_id_has_its_older_name(lg):
    (pause,) = lg.saved("a", a=lg.asking("?")).invoke({"x": 0}, THREAD)["__interrupt__"]
    assert pause.interrupt_id == pause.id


@pytest.mark.parametrize("edges, result", [("a", None), ("a>b", {})])
def test_an_empty_edit_is_a_result_only_if_it_leads_on(lg, edges, result):
    graph = lg.saved(edges, a=lg.asking("?"))
    graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, None, as_node="a")
    assert history(graph)[1].tasks[0].result == result


@pytest.mark.parametrize(
    "run",
    [
        lambda graph: graph.batch([{"x": 0}])[0],
        lambda graph: (RunnableLambda(dict) | graph).invoke({"x": 0}),
        lambda graph: asyncio.run(collect(graph.astream_events({"x": 0}, version="v2"))),
    ],
)
def test_langchains_limit_of_25_applies_under_its_methods(lg, run):
    builder = lg.builder("a", a=lambda s: {"x": s["x"] + 1})
    builder.add_conditional_edges("a", lambda s: "a" if s["x"] < 30 else END)
    with pytest.raises(lg.GraphRecursionError, match="25"):
        run(builder.compile())
    if lg.package == "lgkit":
        assert run(builder.compile(recursion_limit=40))


def test_a_send_does_not_hold_back_a_deferred_node(lg):
    steps = {}

    def note(state, config):
        steps[config["metadata"]["langgraph_node"]] = config["metadata"]["langgraph_step"]

    builder = lg.builder("a>late", late={"action": note, "defer": True}, sent=note)
    builder.add_conditional_edges("a", lambda s: [lg.Send("sent", {})]).compile().invoke({"x": 0})
    assert steps == {"late": 2, "sent": 2}


def test_a_replay_does_not_continue_the_pause_of_an_abandoned_turn(lg):
    child = lg.builder("i", i=lambda s: lg.interrupt(s["x"])).compile(checkpointer=True)
    graph = lg.saved("s", s=child)
    graph.invoke({"x": 1}, THREAD)
    graph.invoke({"x": 2}, THREAD)
    second = graph.get_state(THREAD).config
    assert graph.invoke(None, second)["__interrupt__"][0].value == 2


def test_an_edit_of_a_copy_shows_as_its_tasks_result(lg):
    graph = lg.saved("a", a=lg.asking("?"))
    graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, None, as_node="__copy__")
    graph.update_state(THREAD, {"x": 1}, as_node="a")
    assert history(graph)[-2].tasks[0].result == {"x": 1}


def test_an_edit_that_leads_to_a_deferred_node_makes_it_wait_anew(lg):
    graph = lg.save(lg.builder("late b", late={"defer": True}), interrupt_after=["b"])
    graph.invoke({"x": 0}, THREAD)
    assert graph.get_state(THREAD).next == ("late",)
    graph.update_state(THREAD, None, as_node="__start__")
    assert graph.get_state(THREAD).next == ("b",)


def test_a_checkpoint_chunk_shows_a_finished_tasks_output_keys_only(lg):
    graph = lg.saved("a b", a=lambda s: {"log": ["a"], "x": 1}, b=lg.asking("?"))
    graph.invoke({"x": 0}, THREAD)
    first, *_ = graph.stream(None, THREAD, stream_mode="checkpoints", output_keys=["x"])
    assert first["tasks"][0]["result"] == {"x": 1}


def test_an_edit_after_skipping_sends_acts_as_their_sender(lg):
    builder = lg.builder("a", w={}).add_conditional_edges("a", lambda s: [lg.Send("w", {})])
    graph = lg.save(builder, interrupt_before=["w"])
    graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, None, as_node=END)
    graph.update_state(THREAD, {"x": 1})
    assert graph.get_state(THREAD).next == ("w",)


class Loose(TypedDict):
    items: Annotated[list, operator.add, "a note"]
    best: Annotated[int, max]


def test_a_reducer_may_be_a_builtin_or_come_before_a_note(kit):
    graph = kit.graph("a", Loose, a=lambda s: {"items": [2], "best": 1})
    assert graph.invoke({"items": [1], "best": 3}) == {"items": [1, 2], "best": 3}


def test_a_node_may_return_sends(kit):
    assert kit.graph("a", a=lambda s: [kit.Send("b", {})], b={}).invoke({"x": 0})["log"] == ["b"]


def test_a_bare_message_from_a_node_is_refused(kit):
    with pytest.raises(kit.InvalidUpdateError, match="messages"):
        kit.graph("a", kit.MessagesState, a=lambda s: AIMessage("hi")).invoke({"messages": []})


def test_secrets_stay_out_of_checkpoint_metadata(kit):
    graph = kit.saved("a")
    configurable = {"thread_id": "t", "api_key": "sk-1", "user": "me"}
    graph.invoke({"x": 0}, {"configurable": configurable, "metadata": {"password": "sk-2"}})
    metadata = graph.get_state(THREAD).metadata
    assert metadata["user"] == "me"
    assert "sk-" not in repr(metadata)


def test_a_child_that_remembers_keeps_its_grandchilds_place_after_an_edit(lg):
    def note(state, config):
        return {"x": config["metadata"]["langgraph_step"]}

    inner = lg.builder("v", v=note).compile(interrupt_before=["v"])
    child = lg.builder("q", q=inner).compile(checkpointer=True, interrupt_before=["q"])
    graph = lg.saved("s", s=child)
    graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, None)
    graph.invoke(None, THREAD)
    assert graph.invoke(None, THREAD)["x"] == 1


def test_async_durability_stores_a_step_before_the_next(kit):
    graph = kit.saved("a>b", b=lambda s: {"x": graph.get_state(THREAD).next})
    assert graph.invoke({"x": 0}, THREAD, durability="async")["x"] == ("b",)


def test_snapshots_share_list_items_within_one_history_call_only(kit):
    graph = kit.saved("a>b")
    graph.invoke({"log": [{"n": 1}]}, THREAD)
    *_, earlier, later = history(graph)
    assert earlier.values["log"][0] is later.values["log"][0]
    later.values["log"][0]["n"] = 2
    assert history(graph)[-1].values["log"][0] == {"n": 1}
