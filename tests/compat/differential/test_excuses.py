"""What each runtime does where the random test looks away, so that no excuse outlives its cause."""

import asyncio
from pathlib import Path

import pytest

from tests.compat.differential.compare import ENDINGS
from tests.compat.differential.excuses import DIFFERENCES
from tests.compat.runtimes import END, PATIENCE, THREAD, before, history, questions

IN = {"x": 0}
PAGE = Path(__file__).parents[3] / "docs" / "langgraph.md"


def check(lg, action, *, lgkit, langgraph):
    try:
        seen = action()
    except (lg.InvalidUpdateError, TypeError) as error:
        seen = type(error).__name__
    assert seen == (lgkit if lg.package == "lgkit" else langgraph)


@pytest.mark.parametrize("row", [*(rule.__doc__ for rule in DIFFERENCES), *ENDINGS])
def test_each_excuse_is_a_row_of_the_manual(row):
    assert f"\n| {row}" in PAGE.read_text(encoding="utf-8")


def test_edit_would_lose_a_goto_or_send_target(lg):
    builder = lg.builder("a", a=lambda s: lg.Command(goto="b"), b={})
    graph = lg.save(builder, interrupt_before=["b"])
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 1})
    check(lg, lambda: graph.get_state(THREAD).next, lgkit=("b",), langgraph=())


def test_edit_would_restart_a_paused_subgraph(lg):
    ran = []
    inner = lg.builder("a>b", a=lambda s: ran.append("a")).compile(interrupt_before=["b"])
    graph = lg.saved("s", s=inner)
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 1})
    graph.invoke(None, THREAD)
    check(lg, lambda: ran, lgkit=["a"], langgraph=["a", "a"])


def test_going_back_to_a_checkpoint_that_a_command_rewrote(lg):
    graph = lg.save(lg.builder("a>b"), interrupt_before=["b"])
    graph.invoke(IN, THREAD)
    pause = graph.get_state(THREAD).config
    graph.invoke(lg.Command(update={"x": 1}), THREAD)
    check(lg, lambda: graph.invoke(None, pause)["x"], lgkit=0, langgraph=1)


def test_streaming_the_checkpoint_that_a_command_rewrites(lg):
    graph = lg.save(lg.builder("a>b"), interrupt_before=["b"])
    graph.invoke(IN, THREAD)
    chunks = graph.stream(lg.Command(update={"x": 1}), THREAD, stream_mode="checkpoints")
    sources = [chunk["metadata"]["source"] for chunk in chunks]
    check(lg, lambda: sources, lgkit=["update", "loop"], langgraph=["loop", "loop"])


def test_building_on_a_command_that_no_step_has_stored(lg):
    graph = lg.saved("a")
    graph.invoke(IN, THREAD)
    graph.invoke(lg.Command(update={"log": ["command"]}), THREAD)
    graph.update_state(THREAD, {"x": 1})
    log = graph.get_state(THREAD).values["log"]
    check(lg, lambda: log, lgkit=["a", "command"], langgraph=["a"])


def test_continuing_would_repeat_an_answer(lg):
    graph = lg.saved("s", s=lg.graph("i", i=lg.asking("first?", "second?")))
    graph.invoke(IN, THREAD)
    graph.invoke(lg.Command(resume="yes"), THREAD)
    check(lg, lambda: questions(graph.invoke(None, THREAD)), lgkit=["second?"], langgraph=[])


def test_answering_by_id_would_miss_a_hidden_question(lg):
    graph = lg.saved("a", a=lg.asking("a?"), b=lg.asking("b?"))
    graph.invoke(IN, THREAD)
    graph.invoke(lg.Command(goto="b"), THREAD)
    shown = sorted(pause.value for pause in graph.get_state(THREAD).interrupts)
    check(lg, lambda: shown, lgkit=["a?", "b?"], langgraph=["a?"])


def test_edit_after_sends_would_act_as_an_earlier_node(lg):
    builder = lg.builder("a", w={}, z={}).add_edge("w", "z")
    builder.add_conditional_edges("a", lambda s: [lg.Send("w", {})])
    graph = lg.save(builder, interrupt_before=["z"])
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 1})
    check(lg, lambda: graph.get_state(THREAD).next, lgkit=("z",), langgraph=("w",))


def test_command_would_lose_a_deferred_target(lg):
    graph = lg.saved("a", late={"defer": True})
    graph.invoke(IN, THREAD)
    log = graph.invoke(lg.Command(goto="late"), THREAD)["log"]
    check(lg, lambda: log, lgkit=["a", "late"], langgraph=["a"])


def test_answer_would_be_lost_in_a_child_without_history(lg):
    graph = lg.saved("s", s=lg.builder("i", i=lg.asking("?")).compile(checkpointer=False))
    (pause,) = graph.invoke(IN, THREAD)["__interrupt__"]
    result = graph.invoke(lg.Command(resume={pause.id: "yes"}), THREAD)
    check(
        lg, lambda: (result["log"], questions(result)), lgkit=(["yes"], []), langgraph=([], ["?"])
    )


def counting_child(lg):
    """Return a subgraph that remembers, and the size of its log at each call."""
    sizes = []
    builder = lg.builder("i", i=lambda s: sizes.append(len(s["log"])) or {"log": ["i"]})
    child = builder.compile(checkpointer=True)
    return lambda state: child.invoke({"x": 0}) and None, sizes


def test_continuing_would_skip_a_child_that_remembers(lg):
    node, sizes = counting_child(lg)
    graph = lg.save(lg.builder("s", s=node), interrupt_before=["s"])
    for _ in range(2):
        graph.invoke(IN, THREAD)
        graph.invoke(None, THREAD)
    check(lg, lambda: sizes, lgkit=[0, 1], langgraph=[0])


def test_going_back_would_recall_another_branch(lg):
    node, sizes = counting_child(lg)
    graph = lg.saved("s", s=node)
    graph.invoke(IN, THREAD)
    graph.invoke(None, history(graph)[0].config)
    graph.invoke(None, before(graph, "s").config)
    check(lg, lambda: sizes, lgkit=[0, 0, 0], langgraph=[0, 0, 1])


def test_editing_the_replay_of_an_input_would_be_ambiguous(lg):
    graph = lg.saved("a>b")
    graph.invoke(IN, THREAD)
    graph.invoke(None, history(graph)[0].config)
    replay = before(graph, "__start__").config

    def edit():
        return graph.get_state(graph.update_state(replay, {"x": 1})).next

    check(lg, edit, lgkit=("a",), langgraph="InvalidUpdateError")


def test_an_edit_after_one_node_had_two_triggers(lg):
    graph = lg.save(lg.builder("a>b>c").add_edge(["a"], "b"), interrupt_before=["c"])
    graph.invoke(IN, THREAD)

    def edit():
        return graph.get_state(graph.update_state(THREAD, {"x": 1})).next

    check(lg, edit, lgkit=("c",), langgraph="InvalidUpdateError")


def test_an_answer_that_a_failure_left_unused_would_go_astray(lg):
    outage = []

    def node(state):
        if outage:
            raise outage.pop()
        return lg.asking("first?", "second?")(state)

    graph = lg.saved("a", a=node)
    (pause,) = graph.invoke(IN, THREAD)["__interrupt__"]
    outage.append(ConnectionError())
    with pytest.raises(ConnectionError):
        graph.invoke(lg.Command(resume="stale"), THREAD)
    log = graph.invoke(lg.Command(resume={pause.id: "yes"}), THREAD)["log"]
    check(lg, lambda: log, lgkit=[], langgraph=["yes", "stale"])


def test_skipping_would_apply_another_branchs_edit(lg):
    graph = lg.saved("a", a=lg.asking("?"))
    graph.invoke(IN, THREAD)
    pause = graph.get_state(THREAD).config
    graph.update_state(THREAD, {"log": ["edit"]}, as_node="a")
    skipped = graph.update_state(pause, None, as_node=END)
    check(lg, lambda: graph.get_state(skipped).values["log"], lgkit=[], langgraph=["edit"])


def test_an_edit_on_the_replay_of_an_edit_that_no_node_preceded(lg):
    graph = lg.saved("a", a=lg.asking("?"))
    graph.invoke(IN, THREAD)
    edited = graph.update_state(history(graph)[0].config, {"x": 1})
    graph.invoke(IN, THREAD)
    graph.invoke(None, edited)

    def edit():
        return graph.get_state(graph.update_state(THREAD, {"x": 2})).next

    check(lg, edit, lgkit=("a",), langgraph="InvalidUpdateError")


def test_a_command_to_the_parent_meets_an_async_router(lg):
    async def route(state):
        return END

    up = lg.Command(graph=lg.Command.PARENT, update={"log": ["up"]}, goto="z")
    builder = lg.builder("s", s=lg.graph("i", i=lambda s: up), z={})
    graph = builder.add_conditional_edges("s", route).compile()
    check(
        lg, lambda: asyncio.run(graph.ainvoke(IN))["log"], lgkit=["up", "z"], langgraph="TypeError"
    )


def test_a_failure_cancels_a_subgraph(lg):
    started = asyncio.Event()

    async def endless(state):
        started.set()
        await asyncio.sleep(PATIENCE)

    async def broken(state):
        await started.wait()
        raise ConnectionError

    graph = lg.saved("s b", s=lg.graph("i", i=endless), b=broken)
    with pytest.raises(ConnectionError):
        asyncio.run(graph.ainvoke(IN, THREAD))
    (inner,) = graph.get_state(THREAD, subgraphs=True).tasks[0].state.tasks
    check(lg, lambda: "CancelledError" in repr(inner.error), lgkit=True, langgraph=False)


def test_reading_a_thread_that_holds_a_conflict(lg):
    graph = lg.saved("a b", a=lambda s: {"x": 1}, b=lambda s: {"x": 2})
    with pytest.raises(lg.InvalidUpdateError):
        graph.invoke(IN, THREAD)
    check(lg, lambda: graph.get_state(THREAD).values["x"], lgkit=0, langgraph="InvalidUpdateError")
