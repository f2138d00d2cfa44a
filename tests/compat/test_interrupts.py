"""Breakpoints, questions and answers."""

import re

import pytest
from pydantic import BaseModel, ValidationError

from tests.compat.runtimes import THREAD, history, questions

IN = {"x": 0}


@pytest.mark.parametrize("where", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
@pytest.mark.parametrize("at_compile", [True, False])
def test_a_breakpoint_pauses_quietly(lg, where, at_compile):
    graph = lg.save(lg.builder("a>b"), **(where if at_compile else {}))
    assert graph.invoke(IN, THREAD, **({} if at_compile else where)) == {"log": ["a"], "x": 0}
    assert (graph.get_state(THREAD).next, graph.get_state(THREAD).interrupts) == (("b",), ())
    assert [v["log"] for v in graph.stream(None, THREAD, stream_mode="values")] == [
        ["a"],
        ["a", "b"],
    ]


def test_a_breakpoint_is_streamed_even_after_the_last_node(lg):
    graph = lg.save(lg.builder("a"), interrupt_after=["a"])
    assert list(graph.stream(IN, THREAD)) == [{"a": {"log": ["a"]}}, {"__interrupt__": ()}]


def test_a_star_stops_at_every_node(lg):
    graph = lg.save(lg.builder("a>b"), interrupt_before="*")
    assert [graph.invoke(v, THREAD)["log"] for v in (IN, None, None)] == [[], ["a"], ["a", "b"]]


def test_two_questions_run_the_node_three_times(lg):
    runs = []
    graph = lg.saved("a", a=lambda s: runs.append(1) or lg.asking("city?", "street?")(s))
    (first,) = graph.invoke(IN, THREAD)["__interrupt__"]
    (second,) = graph.invoke(lg.Command(resume="Oslo"), THREAD)["__interrupt__"]
    assert (first.value, second.value, len(history(graph))) == ("city?", "street?", 2)
    assert first.id != second.id
    assert graph.get_state(THREAD).interrupts == (second,)
    assert graph.invoke(lg.Command(resume="Main"), THREAD)["log"] == ["Oslo", "Main"]
    assert len(runs) == 3


def test_none_asks_the_same_question_again(lg):
    graph = lg.saved("a", a=lg.asking("?"))
    (pause,) = graph.invoke(IN, THREAD)["__interrupt__"]
    assert graph.invoke(None, THREAD)["__interrupt__"] == [pause]
    assert re.fullmatch("[0-9a-f]{32}", pause.id)
    assert repr(pause) == f"Interrupt(value='?', id='{pause.id}', response_schema=None)"
    assert graph.get_state(THREAD).tasks[0].interrupts == (pause,)


def test_without_a_checkpointer_a_run_pauses_but_cannot_resume(lg):
    graph = lg.graph("a", a=lg.asking("?"))
    assert questions(graph.invoke(IN)) == ["?"]
    with pytest.raises(RuntimeError, match="checkpointer"):
        graph.invoke(lg.Command(resume=1))


def test_except_exception_catches_the_pause(lg):
    def swallow(state):
        try:
            lg.interrupt("?")
        except Exception as signal:
            return {"log": [isinstance(signal, lg.GraphInterrupt)]}

    assert lg.saved("a", a=swallow).invoke({}, THREAD) == {"log": [True]}


def test_streams_carry_a_tuple(lg):
    graph = lg.saved("a", a=lg.asking("?"))
    chunks = list(graph.stream(IN, THREAD, stream_mode=["updates", "values"]))
    pause = {"__interrupt__": graph.get_state(THREAD).interrupts}
    state = {"log": [], "x": 0}
    assert chunks == [("values", state), ("updates", pause), ("values", state | pause)]


@pytest.mark.filterwarnings("ignore")
def test_node_interrupt(lg):
    def guard(state):
        if state["x"] == 0:
            raise lg.NodeInterrupt("too small")
        return {"log": ["passed"]}

    graph = lg.saved("a", a=guard)
    (pause,) = graph.invoke(IN, THREAD)["__interrupt__"]
    assert (pause.value, pause.id) == ("too small", "placeholder-id")
    graph.update_state(THREAD, {"x": 1})
    assert graph.invoke(None, THREAD)["log"] == ["passed"]


@pytest.mark.parametrize("answer", [False, 0, "", [], {"approved": True}, "同意"])
def test_plain_answers(lg, answer):
    graph = lg.saved("a", a=lg.asking("?"))
    graph.invoke(IN, THREAD)
    assert graph.invoke(lg.Command(resume=answer), THREAD)["log"] == [answer]


@pytest.mark.parametrize("answers", [{}, {"0" * 32: "lost"}])
@pytest.mark.filterwarnings("ignore")
def test_a_map_that_answers_nothing(lg, answers):
    graph = lg.saved("a", a=lg.asking("?"))
    graph.invoke(IN, THREAD)
    assert questions(graph.invoke(lg.Command(resume=answers), THREAD)) == ["?"]


def test_parallel_questions_need_a_map_until_one_is_left(lg):
    graph = lg.saved("a b", a=lg.asking("a?"), b=lg.asking("b?"))
    chunks = [chunk["__interrupt__"] for chunk in graph.stream(IN, THREAD)]
    ids = {pause.value: pause.id for (pause,) in chunks}
    with pytest.raises(RuntimeError):
        graph.invoke(lg.Command(resume="which?"), THREAD)
    assert questions(graph.invoke(lg.Command(resume={ids["b?"]: "B"}), THREAD)) == ["a?"]
    assert graph.invoke(lg.Command(resume="A"), THREAD)["log"] == ["A", "B"]


@pytest.mark.filterwarnings("ignore")
def test_resuming_a_finished_thread_returns_its_state(lg):
    graph = lg.saved("a")
    assert graph.invoke(IN, THREAD) == graph.invoke(lg.Command(resume=1), THREAD)


def test_an_update_beside_an_answer_comes_first(lg):
    graph = lg.saved("a", a=lambda s: {"log": [lg.interrupt("?"), s["x"]]})
    graph.invoke(IN, THREAD)
    result = graph.invoke(lg.Command(resume="yes", update={"log": ["u"], "x": 5}), THREAD)
    assert result["log"] == ["u", "yes", 5]


def test_an_edit_hides_the_question_but_it_can_be_answered(lg):
    graph = lg.saved("a>b", b=lg.asking("?"))
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"x": 1})
    assert (graph.get_state(THREAD).interrupts, graph.get_state(THREAD).next) == ((), ("b",))
    assert graph.invoke(lg.Command(resume="yes"), THREAD) == {"log": ["a", "yes"], "x": 1}


def test_an_answer_is_used_once_in_a_loop(lg):
    graph = lg.saved("a>a", a=lg.asking("?"))
    graph.invoke(IN, THREAD)
    result = graph.invoke(lg.Command(resume=1), THREAD)
    assert (result["log"], questions(result)) == ([1], ["?"])


class Decision(BaseModel):
    approved: bool


def test_a_bad_answer_to_a_response_schema_can_be_given_again(lg):
    def ask(state):
        return {"x": lg.interrupt("?", response_schema=Decision).approved}

    graph = lg.saved("a", a=ask)
    (pause,) = graph.invoke(IN, THREAD)["__interrupt__"]
    assert pause.response_schema == Decision.model_json_schema()
    with pytest.raises(ValidationError) as caught:
        graph.invoke(lg.Command(resume={"approved": "perhaps"}), THREAD)
    assert lg.is_invalid_resume(caught.value)
    assert not lg.is_invalid_resume(ValueError())
    assert graph.invoke(lg.Command(resume={"approved": "yes"}), THREAD)["x"] is True
