"""`update_state` on a parent leaves a paused subgraph where it was. LangGraph starts it over."""

import asyncio
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

import lgkit
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.graph import add_messages
from tests.compat.runtimes import END, START, THREAD, Api, before, history, questions

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STOPS = pytest.mark.parametrize("stop", ["question", "before", "after", "failure"])


class Plain(TypedDict):
    x: int
    seen: int


class Laundry:
    """A subgraph that soaks, stops, and then notes the `x` that it sees."""

    def __init__(self, lg, stop="question", depth=1, checkpointer=None):
        self.lg, self.stop, self.soaked = lg, stop, []
        self.errors = [OSError()] if stop == "failure" else []
        builder = lg.builder("soak>spin", Plain, soak=self.soak, spin=self.spin)
        options = {"before": {"interrupt_before": ["spin"]}, "after": {"interrupt_after": ["soak"]}}
        self.graph = builder.compile(checkpointer, **options.get(stop, {}))
        for _ in range(depth - 1):
            self.graph = lg.graph("inner", Plain, inner=self.graph)
        self.go_on = lg.Command(resume="yes") if stop == "question" else None

    def soak(self, state):
        self.soaked.append(state["x"])

    def spin(self, state):
        if self.errors:
            raise self.errors.pop()
        if self.stop == "question":
            self.lg.interrupt("spin?")
        return {"seen": state["x"]}

    def parent(self):
        return self.lg.builder("sort>wash", Plain, sort=lambda s: {"x": 1}, wash=self.graph)

    def start(self, graph, **options):
        if self.errors:
            with pytest.raises(OSError):
                graph.invoke({"x": 0}, THREAD, **options)
        else:
            graph.invoke({"x": 0}, THREAD, **options)
        return graph


@STOPS
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_the_subgraph_goes_on_and_sees_every_edit(kit, stop, depth, durability, tmp_path):
    laundry, path = Laundry(kit, stop, depth), str(tmp_path / "db")
    with SqliteSaver.from_conn_string(path) as saver:
        laundry.start(laundry.parent().compile(saver), durability=durability)
    with SqliteSaver.from_conn_string(path) as saver:
        graph = laundry.parent().compile(saver)
        paused = graph.get_state(THREAD)
        graph.update_state(THREAD, {"x": 4})
        graph.update_state(THREAD, {"x": 5})
        edited = graph.get_state(THREAD)
        assert (edited.tasks, edited.interrupts) == (paused.tasks, paused.interrupts)
        assert edited.metadata["step"] == paused.metadata["step"] + 2
        assert graph.get_state(paused.config).values == {"x": 1}
    with SqliteSaver.from_conn_string(path) as saver:
        graph = laundry.parent().compile(saver)
        assert graph.invoke(laundry.go_on, THREAD) == {"x": 5, "seen": 5}
    assert laundry.soaked == [1]


@STOPS
def test_the_returned_config_goes_on_too_and_so_do_async_and_bulk_edits(kit, stop):
    laundry = Laundry(kit, stop)
    graph = laundry.start(kit.save(laundry.parent()))

    async def edit_and_go_on():
        edits = [[kit.StateUpdate({"x": x}, "sort")] for x in (4, 5)]
        return await graph.ainvoke(laundry.go_on, await graph.abulk_update_state(THREAD, edits))

    assert asyncio.run(edit_and_go_on()) == {"x": 5, "seen": 5}
    assert laundry.soaked == [1]


def test_an_edit_of_the_child_leaves_the_grandchild_where_it_was(kit):
    laundry = Laundry(kit, depth=2)
    graph = laundry.start(kit.save(laundry.parent()))
    graph.update_state(graph.get_state(THREAD).tasks[0].state, {"x": 5})
    assert (graph.invoke(laundry.go_on, THREAD), laundry.soaked) == ({"x": 5, "seen": 5}, [1])


def test_a_subgraph_that_remembers_sees_the_edit(kit):
    laundry = Laundry(kit, checkpointer=True)
    graph = laundry.start(kit.save(laundry.parent()))
    graph.update_state(THREAD, {"x": 5})
    assert (graph.invoke(laundry.go_on, THREAD), laundry.soaked) == ({"x": 5, "seen": 5}, [1])


def test_answers_that_were_given_are_kept(kit):
    graph = kit.saved("s", s=kit.graph("i", i=kit.asking("first?", "second?")))
    graph.invoke({"x": 0}, THREAD)
    graph.invoke(kit.Command(resume="one"), THREAD)
    graph.update_state(THREAD, {"x": 1})
    [question] = graph.get_state(THREAD).interrupts
    result = graph.invoke(kit.Command(resume={question.id: "two"}), THREAD)
    assert result == {"x": 1, "log": ["one", "two"]}


def test_an_edit_goes_through_the_reducers_of_both(kit):
    class Parent(TypedDict):
        messages: Annotated[list, add_messages]
        total: Annotated[int, lambda a, b: a + b]
        best: int

    class Child(TypedDict):
        messages: Annotated[list, add_messages]
        total: int
        best: Annotated[int, lambda a, b: max(a, b)]

    seen = []
    nodes = {"a": lambda s: {"messages": "child"}, "b": seen.append}
    inner = kit.builder("a>b", Child, **nodes).compile(interrupt_before=["b"])
    graph = kit.saved("s", Parent, s=inner)
    graph.invoke({"messages": "in", "total": 1, "best": 9}, THREAD)
    graph.update_state(THREAD, {"messages": "edit", "total": 2, "best": 3})
    result = graph.invoke(None, THREAD)
    assert [message.content for message in seen[0]["messages"]] == ["in", "child", "edit"]
    assert (seen[0]["total"], seen[0]["best"]) == (3, 3)
    assert [message.content for message in result["messages"]] == ["in", "edit", "child"]


def test_a_finished_sibling_does_not_undo_the_edit(kit):
    class State(TypedDict):
        x: int
        y: int

    class Other(TypedDict):
        y: int

    ran, laundry = [], Laundry(kit)
    other = kit.graph("a", Other, a=lambda s: ran.append("subgraph"))
    graph = kit.saved("a b c", State, a=laundry.graph, b=other, c=lambda s: ran.append(s["y"]))
    graph.invoke({"x": 0, "y": 0}, THREAD)
    graph.update_state(THREAD, {"y": 7})
    assert graph.invoke(laundry.go_on, THREAD) == {"x": 0, "y": 7}
    assert (sorted(ran, key=str), laundry.soaked) == ([0, 7, "subgraph"], [0])


@pytest.mark.parametrize(("edit", "soaked"), [({"log": ["e"]}, [0, 1]), ({"x": 5}, [0, 1, 5, 6])])
def test_sends_go_on_unless_the_edit_changes_their_arguments(kit, edit, soaked):
    class Out(TypedDict):
        log: list

    ran = []
    inner = kit.StateGraph(kit.builder("a").state_schema, output_schema=Out)
    inner.add_sequence([("a", lambda s: ran.append(s["x"])), ("b", kit.asking("?"))])
    builder = kit.builder("", wash=inner.set_entry_point("a").compile())
    builder.add_conditional_edges(
        START, lambda s: [kit.Send("wash", {"x": s["x"] + n}) for n in (0, 1)]
    )
    graph = kit.save(builder)
    graph.invoke({"x": 0}, THREAD)
    graph.update_state(THREAD, edit)
    asked = graph.invoke(None, THREAD)["__interrupt__"]
    result = graph.invoke(kit.Command(resume={q.id: "yes" for q in asked}), THREAD)
    assert (sorted(ran), result["log"]) == (soaked, [*edit.get("log", ()), "yes", "yes"])


def test_a_subgraph_that_a_function_called_goes_on_with_a_warning(kit):
    laundry = Laundry(kit)
    graph = kit.saved("wash", Plain, wash=lambda s: {"seen": laundry.graph.invoke(s)["seen"]})
    laundry.start(graph)
    with pytest.warns(UserWarning, match="node 'wash' .* will not see the edit of 'x'"):
        graph.update_state(THREAD, {"x": 5})
    assert (graph.invoke(laundry.go_on, THREAD), laundry.soaked) == ({"x": 5, "seen": 0}, [0])


def test_the_pause_can_be_answered_again_before_and_after_the_edit(kit):
    laundry = Laundry(kit, depth=2)
    graph = laundry.start(kit.save(laundry.parent()))
    paused = graph.get_state(THREAD).config
    edited = graph.update_state(THREAD, {"x": 5})
    graph.invoke(laundry.go_on, THREAD)
    assert graph.invoke(laundry.go_on, edited) == {"x": 5, "seen": 5}
    assert graph.invoke(laundry.go_on, paused) == {"x": 1, "seen": 1}
    assert laundry.soaked == [1]


def test_the_debugger_opens_such_a_thread_and_its_forks_start_over(kit):
    laundry = Laundry(kit)
    graph = laundry.start(kit.save(laundry.parent()))
    graph.update_state(THREAD, {"x": 5})
    dbg = lgkit.debug(graph, config=THREAD)
    dbg.resume("yes")
    assert (dbg.state, laundry.soaked) == ({"x": 5, "seen": 5}, [1])
    dbg.back()
    with pytest.warns(match="did not start thread"):
        dbg.fork(update={"x": 6})
    dbg.step()
    assert laundry.soaked == [1, 6]


# Where both runtimes start the subgraph over


def test_a_fork_from_an_old_checkpoint_starts_over(lg):
    laundry = Laundry(lg)
    graph = laundry.start(lg.save(laundry.parent()))
    graph.invoke(laundry.go_on, THREAD)
    fork = graph.update_state(before(graph, "wash").config, {"x": 5})
    assert (questions(graph.invoke(None, fork)), laundry.soaked) == (["spin?"], [1, 5])


def test_a_subgraph_of_langgraph_starts_over(lg):
    pytest.importorskip("langgraph")
    laundry = Laundry(Api("langgraph"))
    graph = laundry.start(lg.saved("wash", Plain, wash=laundry.graph))
    graph.update_state(THREAD, {"x": 5})
    assert (questions(graph.invoke(None, THREAD)), laundry.soaked) == (["spin?"], [0, 5])


def test_a_copy_starts_over(lg):
    laundry = Laundry(lg)
    graph = laundry.start(lg.save(laundry.parent()))
    graph.update_state(THREAD, {"x": 5})
    graph.update_state(THREAD, None, as_node="__copy__")
    assert (questions(graph.invoke(None, THREAD)), laundry.soaked) == (["spin?"], [1, 5])


def test_an_edit_that_leads_elsewhere_or_stands_in_for_the_subgraph_drops_it(lg):
    laundry = Laundry(lg)
    builder = lg.builder("", Plain, wash=laundry.graph)
    for source in (START, "wash"):
        builder.add_conditional_edges(source, lambda s: "wash" if s["x"] < 9 else END)
    graph = laundry.start(lg.save(builder))
    graph.update_state(THREAD, {"x": 9})
    assert history(graph)[-1].next == ()
    graph.update_state(THREAD, {"x": 1})
    graph.invoke(None, THREAD)
    graph.update_state(THREAD, {"x": 2}, as_node="wash")
    graph.invoke(None, THREAD)
    assert laundry.soaked == [0, 1, 2]


def test_an_edited_tool_call_starts_its_subgraph_over(lg):
    laundry = Laundry(lg)

    @tool
    def wash(x: int) -> int:
        """Wash."""
        return laundry.graph.invoke({"x": x})["seen"]

    def asking_for(x):
        call = {"name": "wash", "args": {"x": x}, "id": "c"}
        return {"messages": [AIMessage("", id="m", tool_calls=[call])]}

    graph = lg.saved("tools", lg.MessagesState, tools=lg.ToolNode([wash]))
    graph.invoke(asking_for(1), THREAD)
    graph.update_state(THREAD, asking_for(2))
    graph.invoke(None, THREAD)
    assert graph.invoke(laundry.go_on, THREAD)["messages"][-1].content == "2"
