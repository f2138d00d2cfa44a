"""Snapshots, inputs to a saved thread, failures, replays and edits."""

import asyncio
from datetime import datetime

import pytest

from tests.compat.clock import after, run_virtually
from tests.compat.runtimes import (
    END,
    PATIENCE,
    START,
    THREAD,
    before,
    collect,
    failing,
    history,
    mark,
    outline,
)

IN = {"log": ["in"]}


@pytest.fixture
def finished(lg):
    graph = lg.saved("a>b")
    graph.invoke(IN, THREAD)
    return graph


@pytest.fixture
def paused(lg):
    graph = lg.save(lg.builder("a>b>c"), interrupt_before=["b"])
    graph.invoke(IN, THREAD)
    return graph


def test_step_numbers_continue_across_runs(finished):
    finished.invoke(IN, THREAD)
    run = [("input", (START,)), ("loop", ("a",)), ("loop", ("b",)), ("loop", ())]
    assert outline(finished) == [(step, *row) for step, row in enumerate(run * 2, -1)]
    assert [len(s.values["log"]) for s in history(finished)] == [0, 1, 2, 3, 3, 4, 5, 6]


def test_snapshot_fields(lg):
    graph = lg.saved("a>b")
    config = {"configurable": {"thread_id": 1, "user": "li", "big": [1]}, "metadata": {"k": 2}}
    graph.invoke(IN, config)
    first, second, third, _ = history(graph, {"configurable": {"thread_id": "1"}})
    assert second.metadata == {"source": "loop", "step": 0, "parents": {}, "user": "li", "k": 2}
    assert (first.parent_config, third.parent_config) == (None, second.config)
    assert set(second.config["configurable"]) == {"thread_id", "checkpoint_ns", "checkpoint_id"}
    assert datetime.fromisoformat(second.created_at).tzinfo is not None
    assert first.tasks[0].result == IN
    assert second.tasks[0][1:] == ("a", ("__pregel_pull", "a"), None, (), None, {"log": ["a"]})
    assert isinstance(second, lg.StateSnapshot)


@pytest.mark.parametrize(
    "where",
    [
        {"thread_id": "new"},
        {"thread_id": "t", "checkpoint_id": "1f000000-0000-6000-8000-" + "0" * 12},
    ],
)
def test_unknown_thread_or_checkpoint_is_empty(finished, where):
    snapshot = finished.get_state({"configurable": where})
    assert (snapshot.values, snapshot.next, snapshot.metadata) == ({}, (), None)


def test_history_can_be_narrowed(finished):
    def steps(config=THREAD, **options):
        return [s.metadata["step"] for s in finished.get_state_history(config, **options)]

    middle = before(finished, "b").config
    assert steps(limit=2) == [2, 1]
    assert steps(before=middle) == [0, -1]
    assert steps(filter={"source": "input"}) == [-1]
    assert steps(middle) == [1]


@pytest.mark.parametrize("durability, steps", [("sync", 4), ("async", 4), ("exit", 1)])
def test_durability(lg, durability, steps):
    graph = lg.saved("a>b")
    graph.invoke(IN, THREAD, durability=durability)
    assert (len(history(graph)), outline(graph)[-1]) == (steps, (2, "loop", ()))
    assert graph.get_state(THREAD).values == {"log": ["in", "a", "b"]}


def test_exit_durability_saves_a_pause_and_a_failure(lg):
    graph = lg.saved("a>b>c", b=lg.asking("?"), c=failing(KeyError("c")))
    graph.invoke(IN, THREAD, durability="exit")
    with pytest.raises(KeyError):
        graph.invoke(lg.Command(resume="yes"), THREAD, durability="exit")
    assert graph.invoke(None, THREAD, durability="exit")["log"] == ["in", "a", "yes", "ok"]
    assert outline(graph) == [(1, "loop", ("b",)), (2, "loop", ("c",)), (3, "loop", ())]


def test_none_on_a_finished_thread_saves_nothing(finished):
    assert finished.invoke(None, THREAD) == {"log": ["in", "a", "b"]}
    assert len(history(finished)) == 4


def test_none_on_an_empty_thread(lg):
    with pytest.raises(lg.EmptyInputError):
        lg.saved("a").invoke(None, THREAD)


def test_a_dict_abandons_what_was_pending(paused):
    assert paused.invoke(IN, THREAD)["log"] == ["in", "a", "in", "a"]


def test_a_command_as_input_does_not_restart(lg, finished):
    assert finished.invoke(lg.Command(update={"x": 1}), THREAD) == {"log": ["in", "a", "b"], "x": 1}
    assert finished.invoke(lg.Command(goto="b"), THREAD)["log"] == ["in", "a", "b", "b"]


def test_a_checkpointer_and_a_thread_need_each_other(lg):
    with pytest.raises(ValueError, match="thread_id"):
        lg.saved("a").invoke(IN)
    with pytest.raises(ValueError, match="heckpointer"):
        lg.graph("a").get_state(THREAD)


def test_a_finished_sibling_survives_a_failure(lg):
    runs, flaky = [], failing(ValueError("boom"), then="b")
    graph = lg.saved("a b", a=lambda s: runs.append("a") or {"log": ["a"]}, b=after(1, flaky))
    with pytest.raises(ValueError, match="boom") as caught:
        run_virtually(graph.ainvoke(IN, THREAD))
    assert "'b'" in " ".join(caught.value.__notes__)
    now = graph.get_state(THREAD)
    assert (now.values["log"], now.next) == (["in", "a"], ("b",))
    assert [task.error for task in now.tasks] == [None, "ValueError('boom')"]
    for stored in (graph.get_state(now.config), history(graph)[-1]):
        assert (stored.values["log"], stored.next) == (["in"], ("a", "b"))
    again = {"a": {"log": ["a"]}, "__metadata__": {"cached": True}}
    assert run_virtually(collect(graph.astream(None, THREAD))) == [again, {"b": {"log": ["b"]}}]
    assert runs == ["a"]


def test_an_async_sibling_is_cancelled(lg):
    started, ended = asyncio.Event(), []

    async def endless(state):
        started.set()
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            ended.append("cancelled")
            raise

    async def broken(state):
        await started.wait()
        raise ValueError("boom")

    async def run():
        with pytest.raises(ValueError, match="boom"):
            await lg.graph("a b", a=endless, b=broken).ainvoke(IN)
        assert ended == ["cancelled"]

    asyncio.run(run())


def test_replay_forks_and_leaves_the_first_run_readable(finished):
    first = finished.get_state(THREAD)
    assert finished.invoke(None, before(finished, "b").config) == first.values
    assert outline(finished)[3:] == [(2, "loop", ()), (2, "fork", ("b",)), (3, "loop", ())]
    assert finished.get_state(THREAD).config != first.config
    assert finished.get_state(first.config) == first


def test_replay_asks_again(lg):
    graph = lg.saved("a>b", b=lg.asking("?"))
    graph.invoke(IN, THREAD)
    graph.invoke(lg.Command(resume="first"), THREAD)
    assert "__interrupt__" in graph.invoke(None, before(graph, "b").config)
    assert graph.invoke(lg.Command(resume="second"), THREAD)["log"] == ["in", "a", "second"]


def test_a_rebuilt_graph_replays_with_its_new_code(lg, finished):
    rebuilt = lg.builder("a>b", a=mark("unused"), b=mark("new")).compile(finished.checkpointer)
    assert rebuilt.invoke(None, before(finished, "b").config)["log"] == ["in", "a", "new"]


def test_fork_by_editing_an_old_checkpoint(finished):
    old = before(finished, "b").config
    fork = finished.update_state(old, {"log": ["edit"]})
    assert finished.get_state(fork).parent_config == old
    assert finished.invoke(None, fork)["log"] == ["in", "a", "edit", "b"]
    assert outline(finished)[4:] == [(2, "update", ("b",)), (3, "loop", ())]


@pytest.mark.parametrize(
    "values, as_node, source, due",
    [
        ({"x": 1}, None, "update", ("b",)),
        (None, None, "update", ("b",)),
        ({"x": 1}, "b", "update", ("c",)),
        ({"x": 1}, START, "update", ("a",)),
        (None, END, "update", ()),
        (None, "__copy__", "fork", ("b",)),
    ],
)
def test_an_edit_acts_as_a_node(paused, values, as_node, source, due):
    paused.update_state(THREAD, values, as_node=as_node)
    assert outline(paused)[-1] == (2, source, due)


def test_an_edit_routes_again_on_the_new_state(lg):
    builder = lg.builder("a", b={}, c={}).add_conditional_edges("a", lambda s: "bc"[s["x"]])
    graph = lg.save(builder, interrupt_after=["a"])
    graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, {"x": 1})
    assert graph.invoke(None, THREAD)["log"] == ["a", "c"]


def test_an_edit_can_start_a_thread(lg):
    graph = lg.saved("a>b")
    graph.update_state(THREAD, IN)
    assert outline(graph) == [(0, "update", ("a",))]
    assert graph.invoke(None, THREAD)["log"] == ["in", "a", "b"]


def test_an_edit_needs_one_known_node(lg):
    graph = lg.saved("a b")
    graph.invoke(IN, THREAD)
    with pytest.raises(lg.InvalidUpdateError, match="Ambiguous update"):
        graph.update_state(THREAD, {"x": 1})
    with pytest.raises(lg.InvalidUpdateError, match="nobody"):
        graph.update_state(THREAD, {"x": 1}, as_node="nobody")


def test_an_edit_may_be_a_command(lg, finished):
    finished.update_state(THREAD, lg.Command(update={"x": 1}, goto="b"))
    assert finished.invoke(None, THREAD) == {"log": ["in", "a", "b", "b"], "x": 1}


def test_bulk_update_makes_one_checkpoint_per_superstep(lg):
    graph = lg.saved("a>c b>d")
    edits = [lg.StateUpdate({"log": [name]}, name) for name in "ab"]
    graph.bulk_update_state(THREAD, [[lg.StateUpdate(IN, START)], edits])
    assert outline(graph) == [(0, "update", ("a", "b")), (1, "update", ("c", "d"))]
    assert graph.invoke(None, THREAD)["log"] == ["in", "a", "b", "c", "d"]
    for nothing in ([], [[]]):
        with pytest.raises(ValueError):
            graph.bulk_update_state(THREAD, nothing)


def test_async_forms(lg, paused):
    async def run():
        await paused.aupdate_state(THREAD, {"x": 1})
        await paused.abulk_update_state(THREAD, [[lg.StateUpdate({"x": 2}, "b")]])
        assert await paused.ainvoke(None, THREAD) == {"log": ["in", "a", "c"], "x": 2}
        assert await paused.aget_state(THREAD) == paused.get_state(THREAD)
        assert await collect(paused.aget_state_history(THREAD)) == history(paused)[::-1]

    asyncio.run(run())


def test_saved_values_are_copies(lg):
    value = {1: {"a", "b"}}
    graph = lg.saved("a", a=lambda s: {"x": value})
    graph.invoke(IN, THREAD)
    value.clear()
    graph.get_state(THREAD).values["x"].clear()
    assert graph.get_state(THREAD).values["x"] == {1: {"a", "b"}}


def test_deleting_a_thread(finished):
    finished.checkpointer.delete_thread("t")
    assert history(finished) == []


def test_only_the_newest_edit_runs_without_a_fork(lg):
    count = iter(range(9))
    graph = lg.saved("a", a=lambda s: {"x": next(count)})
    edit = graph.update_state(THREAD, IN)
    assert [graph.invoke(None, edit)["x"] for _ in range(2)] == [0, 1]
    assert graph.get_state(edit).tasks[0].result == {"x": 0}
    unused = graph.update_state(edit, IN)
    graph.update_state(edit, IN)
    graph.invoke(None, unused)
    sources = " ".join(source for _, source, _ in outline(graph))
    assert sources == "update loop fork loop update update fork loop"
