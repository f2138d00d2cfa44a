"""Edges, routers, commands, sends, limits, and what the builder refuses."""

from typing import Literal, TypedDict

import pytest

from tests.compat.runtimes import END, START, THREAD, State, mark


def log(builder):
    return builder.compile().invoke({"x": 0})["log"]


def test_separate_edges_fire_once_each_and_a_join_waits(lg):
    assert log(lg.builder("a>d b>b2>d")).count("d") == 2
    joined = lg.builder("a b>b2", d={}).add_edge(["a", "b2"], "d")
    assert log(joined) == ["a", "b", "b2", "d"]


def test_a_later_run_completes_a_half_filled_join(lg):
    builder = lg.builder("", a={}, b={}, d={}).add_edge(["a", "b"], "d")
    graph = lg.save(builder.set_conditional_entry_point(lambda s: s["x"], {0: "a", 1: "b"}))
    assert graph.invoke({"x": 0}, THREAD)["log"] == ["a"]
    assert graph.get_state(THREAD).next == ()
    assert graph.invoke({"x": 1}, THREAD)["log"] == ["a", "b", "d"]


def test_a_deferred_node_runs_once_after_everything_else(lg):
    builder = lg.builder("a>d b>c>d p>q>r>s", d={"defer": True})
    assert log(builder) == ["a", "b", "p", "c", "q", "r", "s", "d"]


def test_a_router_sees_its_own_node_but_not_siblings(lg):
    seen = []
    builder = lg.builder("a b").add_conditional_edges("b", lambda s: seen.append(s["log"]) or [])
    assert (log(builder), seen) == (["a", "b"], [["b"]])


@pytest.mark.parametrize(
    "value, path_map, ran",
    [
        ("b", None, ["b"]),
        (["c", "b"], ["b", "c"], ["b", "c"]),
        (True, {True: "c", False: END}, ["c"]),
        (False, {True: "c", False: END}, []),
        ("nowhere", None, []),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_router_values(lg, value, path_map, ran):
    builder = lg.builder("a", b={}, c={}).add_conditional_edges("a", lambda s: value, path_map)
    assert log(builder) == ["a", *ran]


@pytest.mark.parametrize(
    "value, path_map, error", [(None, None, ValueError), ("z", [END], KeyError)]
)
def test_bad_router_values(lg, value, path_map, error):
    with pytest.raises(error):
        log(lg.builder("a").add_conditional_edges("a", lambda s: value, path_map))


@pytest.mark.parametrize("goto, ran", [("c", ["b", "c"]), (END, ["b"]), ("nowhere", ["b"])])
@pytest.mark.filterwarnings("ignore")
def test_goto_adds_to_static_edges(lg, goto, ran):
    assert log(lg.builder("a>b", a=lambda s: lg.Command(goto=goto), c={})) == ran


def test_a_node_may_return_several_commands(lg):
    commands = [lg.Command(update={"log": [1]}), lg.Command(update={"log": [2]}, goto="b")]
    chunks = list(lg.graph("a", a=lambda s: commands, b={}).stream({}))
    assert chunks == [{"a": [{"log": [1]}, {"log": [2]}]}, {"b": {"log": ["b"]}}]


def test_equal_sends_each_run_and_their_successor_runs_once(lg):
    builder = lg.builder("", w=lambda arg: {"log": [arg]}, z={}).add_edge("w", "z")
    builder.add_conditional_edges(START, lambda s: [lg.Send("w", 7), lg.Send("w", 7)])
    graph = lg.save(builder, interrupt_before=["w"])
    graph.invoke({"x": 0}, THREAD)
    paused = graph.get_state(THREAD)
    assert paused.next == ("w", "w")
    assert [t.path for t in paused.tasks] == [("__pregel_push", i, False) for i in (0, 1)]
    assert graph.invoke(None, THREAD)["log"] == [7, 7, "z"]


def test_send_to_end_is_refused(lg):
    with pytest.raises(lg.InvalidUpdateError):
        log(lg.builder("a").add_conditional_edges("a", lambda s: lg.Send(END, 1)))


def test_default_recursion_limit_is_far_above_25(lg):
    builder = lg.builder("a", a=lambda s: {"x": s["x"] + 1})
    builder.add_conditional_edges("a", lambda s: "a" if s["x"] < 40 else END)
    assert builder.compile().invoke({"x": 0})["x"] == 40


def test_a_fresh_run_needs_a_limit_above_its_steps(lg):
    graph = lg.saved("a>b>c")
    with pytest.raises(lg.GraphRecursionError) as caught:
        graph.invoke({}, {**THREAD, "recursion_limit": 3})
    assert isinstance(caught.value, RecursionError)
    assert graph.get_state(THREAD).values["log"] == ["a", "b", "c"]
    assert lg.graph("a>b>c").invoke({}, {"recursion_limit": 4})["log"] == ["a", "b", "c"]
    with pytest.raises(ValueError, match="recursion_limit"):
        graph.invoke({}, {**THREAD, "recursion_limit": 0})


def test_a_resumed_run_needs_less(lg):
    graph = lg.save(lg.builder("a>b>c"), interrupt_before=["a"])
    graph.invoke({}, THREAD)
    assert graph.invoke(None, {**THREAD, "recursion_limit": 2})["log"] == ["a", "b", "c"]


@pytest.mark.parametrize(
    "limit, expected",
    [(4, [(3, False), (2, False), (1, True)]), (None, [(10006 - i, False) for i in range(3)])],
)
def test_remaining_steps(lg, limit, expected):
    class Schema(State):
        left: lg.RemainingSteps
        last: lg.IsLastStep

    def note(state):
        return {"log": [(state["left"], state["last"])]}

    graph = lg.graph("a>b>c", Schema, a=note, b=note, c=note)
    assert graph.invoke({}, limit and {"recursion_limit": limit}) == {"log": expected}


REFUSED = {
    "duplicate": lambda b: b.add_node("a", mark("again")),
    "colon": lambda b: b.add_node("x:y", mark("x")),
    "bar": lambda b: b.add_node("x|y", mark("x")),
    "reserved": lambda b: b.add_node(END, mark("x")),
    "unknown target": lambda b: b.add_edge("a", "nowhere").compile(),
    "unknown source": lambda b: b.add_edge("nowhere", "a").compile(),
    "unknown in path map": lambda b: b.add_conditional_edges("a", len, ["nowhere"]).compile(),
    "unknown breakpoint": lambda b: b.compile(interrupt_before=["nowhere"]),
    "from END": lambda b: b.add_edge(END, "a"),
    "to START": lambda b: b.add_edge("a", START),
    "join before its source": lambda b: b.add_edge(["a", "later"], "a"),
    "empty sequence": lambda b: b.add_sequence([]),
}


@pytest.mark.parametrize("mistake", REFUSED)
def test_builder_refuses(lg, mistake):
    builder = lg.builder("a")
    with pytest.raises(ValueError):
        REFUSED[mistake](builder)


def test_a_graph_needs_an_entry(lg):
    with pytest.raises(ValueError, match="START"):
        lg.builder("", a={}).compile()


@pytest.mark.filterwarnings("ignore")
def test_builder_allows_early_edges_unreachable_nodes_and_a_key_as_a_name(lg):
    builder = lg.StateGraph(State).add_edge(START, "log")
    assert log(builder.add_node("log", mark("ran")).add_node("island", mark("no"))) == ["ran"]


def test_sequence_with_entry_and_finish_points(lg):
    def 清洗(state):
        return {"log": ["清洗"]}

    builder = lg.StateGraph(State).add_sequence([清洗, ("named", mark("named"))])
    graph = builder.set_entry_point("清洗").set_finish_point("named").compile(name="flow")
    assert [node for chunk in graph.stream({}) for node in chunk] == ["清洗", "named"]
    assert (graph.name, graph.builder) == ("flow", builder)


def test_picture_takes_targets_from_maps_annotations_and_destinations(lg):
    class Schema(TypedDict):
        x: int

    def route(state) -> Literal["b", "c"]:
        return "b"

    def jump(state) -> lg.Command[Literal["d"]]:
        return lg.Command(goto="d")

    builder = lg.builder("a", Schema, b=jump, c={"destinations": ("d",)}, d={})
    builder.add_conditional_edges("a", route).add_conditional_edges("d", len, {1: "a", 2: END})
    edges = builder.compile().get_graph().edges
    dashed = {e.source + ">" + e.target for e in edges if e.conditional}
    assert dashed == {"a>b", "a>c", "b>d", "c>d", "d>a", "d>__end__"}
