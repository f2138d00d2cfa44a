"""What a run does when it stops early and goes on: drains, error handlers and refused answers."""

import asyncio
import threading

import pytest
from pydantic import BaseModel, ValidationError

import lgkit
from lgkit.checkpoint.sqlite import SqliteSaver
from tests.compat.runtimes import THREAD, failing, questions


def noting(runs, name, then=None):
    def node(state):
        runs.append(name)
        if then:
            then()
        return {"log": [name]}

    return node


# Drains


def draining(lg, runs, control):
    """Return a builder of "a", which asks for a drain, and then "b"."""
    return lg.builder("a>b", a=noting(runs, "a", control.request_drain), b=noting(runs, "b"))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("stop", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}], ids=str)
def test_a_drain_that_meets_a_breakpoint_stops_at_the_breakpoint(lg, stop, nested):
    runs, control = [], lg.RunControl()
    builder = draining(lg, runs, control)
    graph = lg.saved("sub", sub=builder.compile(**stop)) if nested else lg.save(builder, **stop)
    *_, last = graph.stream({"log": []}, THREAD, control=control)
    assert (last, runs) == ({"__interrupt__": ()}, ["a"])
    assert graph.invoke(None, THREAD) == {"log": ["a", "b"]}


def test_a_run_that_resumes_from_a_breakpoint_can_be_drained(lg):
    runs, control = [], lg.RunControl()
    graph = lg.save(draining(lg, runs, control), interrupt_before=["b"])
    graph.invoke({"log": []}, THREAD, control=control)
    with pytest.raises(lg.GraphDrained):
        graph.invoke(None, THREAD, control=control)
    assert runs == ["a"]


@pytest.mark.parametrize(
    ("checkpointer", "durability", "before_the_drain"),
    [(None, None, "a"), (True, None, "a"), (None, "exit", "ab"), (False, None, "ab")],
)
def test_only_a_subgraph_that_stores_each_step_is_drained(
    lg, checkpointer, durability, before_the_drain
):
    runs, control = [], lg.RunControl()
    sub = draining(lg, runs, control).compile(checkpointer=checkpointer)
    graph = lg.saved("sub>z", sub=sub, z=noting(runs, "z"))
    with pytest.raises(lg.GraphDrained):
        graph.invoke({"log": []}, THREAD, control=control, durability=durability)
    assert runs == [*before_the_drain]
    assert graph.invoke(None, THREAD)["log"] == runs == ["a", "b", "z"]


def test_a_subgraph_with_no_saver_above_it_finishes_before_the_drain(lg):
    runs, control = [], lg.RunControl()
    graph = lg.graph("sub>z", sub=draining(lg, runs, control).compile())
    with pytest.raises(lg.GraphDrained):
        graph.invoke({"log": []}, control=control)
    assert runs == ["a", "b"]


def test_a_subgraph_below_one_without_history_finishes_too(kit):
    runs, control = [], kit.RunControl()
    inner = draining(kit, runs, control).compile()
    middle = kit.builder("m>inner", m=noting(runs, "m"), inner=inner).compile(checkpointer=False)
    graph = kit.saved("middle>z", middle=middle, z=noting(runs, "z"))
    with pytest.raises(kit.GraphDrained):
        graph.invoke({"log": []}, THREAD, control=control)
    graph.invoke(None, THREAD)
    assert runs == ["m", "a", "b", "z"]


# Error handlers


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_handler_that_raised_runs_again_and_its_node_does_not(lg, nested, durability):
    runs, recover = [], failing(KeyError("first"), KeyError("second"), then="recovered")

    def handler(state, error: lg.NodeError):
        runs.append((error.node, "division by zero" in str(error.error)))
        return recover(state)

    node = {"action": noting(runs, "a", lambda: 1 / 0), "error_handler": handler}
    graph = lg.saved("sub", sub=lg.graph("a", a=node)) if nested else lg.saved("a", a=node)
    for input, message in [({"log": []}, "first"), (None, "second")]:
        with pytest.raises(KeyError, match=message):
            graph.invoke(input, THREAD, durability=durability)
    assert graph.invoke(None, THREAD, durability=durability) == {"log": ["recovered"]}
    assert runs == ["a", *[("a", True)] * 3]


def test_a_handler_that_asked_runs_again_and_its_node_does_not(lg):
    runs = []
    node = {"action": noting(runs, "a", lambda: 1 / 0), "error_handler": lg.asking("what now?")}
    graph = lg.saved("a", a=node)
    assert questions(graph.invoke({"log": []}, THREAD)) == ["what now?"]
    assert (graph.invoke(lg.Command(resume="skip"), THREAD), runs) == ({"log": ["skip"]}, ["a"])


def test_a_handler_does_not_get_the_answer_that_its_node_was_given(lg):
    node = {"action": lambda state: 1 / lg.interrupt("n?"), "error_handler": lg.asking("what now?")}
    graph = lg.saved("a", a=node)
    graph.invoke({"log": []}, THREAD)
    (question,) = graph.invoke(lg.Command(resume=0), THREAD)["__interrupt__"]
    assert question.value == "what now?"
    assert graph.invoke(lg.Command(resume={question.id: "skip"}), THREAD) == {"log": ["skip"]}


class Refused(ConnectionError):
    def __init__(self, status, connection):
        super().__init__(f"status {status}")
        self.status, self.connection = status, connection


def invalid():
    class Order(BaseModel):
        count: int

    try:
        Order(count="many")
    except ValidationError as error:
        return error


@pytest.mark.parametrize(
    ("error", "kind", "status"),
    [
        (KeyError("key"), KeyError, None),
        (FileNotFoundError(2, "missing"), FileNotFoundError, None),
        (FileNotFoundError(2, "missing", "a.txt"), FileNotFoundError, None),
        (Refused(503, threading.Lock()), Refused, 503),
        (RuntimeError(threading.Lock()), RuntimeError, None),
        (invalid(), ValueError, None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_handler_gets_its_error_back_from_a_database(kit, tmp_path, error, kind, status):
    def handler(state, error):
        kit.interrupt("what now?")
        return {
            "log": [type(error.error).__name__, str(error.error)],
            "x": vars(error.error).get("status"),
        }

    builder = kit.builder("a", a={"action": failing(error), "error_handler": handler})
    for input in ({"log": []}, kit.Command(resume="go on")):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
            result = builder.compile(saver).invoke(input, THREAD)
    assert result == {"log": [kind.__name__, str(error)], "x": status}


def test_a_run_that_stopped_in_a_handler_can_be_saved_to_a_file(kit, tmp_path):
    error, recover = RuntimeError(ValueError("inner")), failing(KeyError(1), then="handled")
    builder = kit.builder("a", a={"action": failing(error), "error_handler": recover})
    dbg = lgkit.debug(builder, {"log": []})
    dbg.step()
    dbg.save(tmp_path / "run.lgkit")
    loaded = lgkit.load(tmp_path / "run.lgkit", builder)
    loaded.step()
    assert loaded.state == {"log": ["handled"]}


# Answers that are refused


def counting(lg, label):
    async def node(state):
        number = lg.interrupt(label, response_schema=int)
        for _ in range(20):
            await asyncio.sleep(0)
        return {"log": [number]}

    return node


def answers(paused, **by_question):
    return {question.id: by_question[question.value] for question in paused["__interrupt__"]}


@pytest.mark.parametrize("limit", [None, 1])
def test_the_other_answered_tasks_finish_when_one_answer_is_refused(lg, limit):
    graph = lg.saved("a b c", **{label: counting(lg, label) for label in "abc"})
    config = {**THREAD, "max_concurrency": limit}

    async def main():
        given = answers(await graph.ainvoke({"log": []}, config), a="many", b=2, c=3)
        with pytest.raises(ValidationError):
            await graph.ainvoke(lg.Command(resume=given), config)
        state = await graph.aget_state(config)
        assert (state.values, state.next) == ({"log": [2, 3]}, ("a",))
        assert [question.value for question in state.interrupts] == ["a"]
        return await graph.ainvoke(lg.Command(resume=1), config)

    assert asyncio.run(main()) == {"log": [1, 2, 3]}


@pytest.mark.parametrize("within", ["subgraph", "parts"])
def test_within_one_node_only_the_refused_question_stays_open(kit, within):
    runs = []

    def part(label):
        async def run(state):
            update = await counting(kit, label)(state)
            runs.append(label)
            return update

        return run

    def merge(updates):
        return {"log": [number for update in updates for number in update["log"]]}

    parts = {label: part(label) for label in "ab"}
    if within == "parts":
        builder = kit.builder("").add_parallel_nodes("both", parts, merge)
        graph = kit.save(builder.add_edge("__start__", "both"))
    else:
        graph = kit.saved("both", both=kit.graph("a b", **parts))
    given = answers(asyncio.run(graph.ainvoke({"log": []}, THREAD)), a="many", b=2)
    with pytest.raises(ValidationError):
        asyncio.run(graph.ainvoke(kit.Command(resume=given), THREAD))
    assert [question.value for question in graph.get_state(THREAD).interrupts] == ["a"]
    assert asyncio.run(graph.ainvoke(kit.Command(resume=1), THREAD)) == {"log": [1, 2]}
    assert runs == ["b", "a"]


def test_a_plain_answer_passes_a_question_that_was_asked_as_another_was_refused(kit):
    def twice(state):
        return {"log": [kit.interrupt("a"), kit.interrupt("a again")]}

    graph = kit.saved("sub", sub=kit.graph("a b", a=twice, b=counting(kit, "b")))
    config = {**THREAD, "max_concurrency": 1}
    given = answers(graph.invoke({"log": []}, config), a="first", b="many")
    with pytest.raises(ValidationError):
        graph.invoke(kit.Command(resume=given), config)
    assert questions(graph.invoke(kit.Command(resume=2), config)) == ["a again"]
    assert graph.invoke(kit.Command(resume="second"), config) == {"log": ["first", "second", 2]}
