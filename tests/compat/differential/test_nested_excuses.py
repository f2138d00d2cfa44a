"""What each runtime does where the random test looks away from nested graphs and called tasks."""

from pathlib import Path
from typing import TypedDict

import pytest

from tests.compat.differential.compare import ALL_ASK
from tests.compat.differential.nested_excuses import DIFFERENCES, IN_A_MIX
from tests.compat.differential.test_excuses import IN, check
from tests.compat.runtimes import START, THREAD, Api, State, failing, questions

LANGGRAPH = Api("langgraph")
DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("row", [*(rule.__doc__ for rule in DIFFERENCES + IN_A_MIX), ALL_ASK])
def test_each_excuse_is_a_row_of_the_manual(row):
    pages = (DOCS / name for name in ("langgraph.md", "functional.md", "agents.md"))
    assert any(f"\n| {row}" in page.read_text(encoding="utf-8") for page in pages)


def below(graph, depth=1):
    state = graph.get_state(THREAD, subgraphs=True)
    for _ in range(depth):
        state = state.tasks[0].state
    return state


def asker(lg, question):
    return lg.task(name=question)(lambda: lg.interrupt(question))


def saved_flow(lg, function):
    return lg.entrypoint(checkpointer=lg.InMemorySaver())(function)


def test_edit_as_start_would_lose_a_key_that_is_no_input(lg):
    class Input(TypedDict):
        x: int

    builder = lg.StateGraph(State, input_schema=Input)
    graph = lg.save(builder.add_node("a", lambda state: None).add_edge(START, "a"))
    graph.invoke(IN, THREAD)
    graph.update_state(THREAD, {"log": ["edit"]}, START)
    check(lg, lambda: graph.get_state(THREAD).values["log"], lgkit=["edit"], langgraph=[])


def test_a_new_input_would_get_the_last_runs_answer(lg):
    flow = saved_flow(lg, lambda value: [lg.interrupt("first?"), lg.interrupt("second?")])
    flow.invoke(1, THREAD)
    flow.invoke(lg.Command(resume="old"), THREAD)
    check(lg, lambda: questions(flow.invoke(2, THREAD)), lgkit=["first?"], langgraph=["second?"])


def test_a_plain_answer_would_be_used_twice(lg):
    def node(state):
        lg.task(name="work")(lambda: None)().result()
        return {"log": [lg.interrupt("node?"), asker(lg, "task?")().result()]}

    graph = lg.save(lg.builder("a", a=node), interrupt_before=["a"])
    graph.invoke(IN, THREAD)
    result = graph.invoke(lg.Command(resume="yes"), THREAD)
    check(lg, lambda: result["log"], lgkit=[], langgraph=["yes", "yes"])


def test_an_answer_by_id_would_revive_a_plain_one(lg):
    ask = asker(lg, "task?")
    flow = saved_flow(lg, lambda value: {"log": [ask().result(), *map(lg.interrupt, "bc")]})
    flow.invoke(1, THREAD)
    (pause,) = flow.invoke(lg.Command(resume="plain"), THREAD)["__interrupt__"]
    result = flow.invoke(lg.Command(resume={pause.id: "by id"}), THREAD)
    check(lg, lambda: result.get("log"), lgkit=None, langgraph=["plain", "by id", "plain"])


def test_parallel_tasks_ask_in_a_subgraph(lg):
    def node(state):
        futures = [asker(lg, "one")(), asker(lg, "two")()]
        return {"log": [future.result() for future in futures]}

    graph = lg.saved("s", s=lg.graph("a", a=node))
    shown = sorted({*questions(graph.invoke(IN, THREAD))})
    check(lg, lambda: shown, lgkit=["one"], langgraph=["one", "two"])


def test_a_task_pauses_beside_one_that_asks(lg):
    inner = lg.builder("a", a=lg.asking("inner?")).compile(interrupt_after=["a"])
    pausing = lg.task(name="pausing")(lambda: inner.invoke(IN))
    flow = saved_flow(lg, lambda _: [each.result() for each in (pausing(), asker(lg, "other")())])
    (pause,) = flow.invoke(1, THREAD)["__interrupt__"]
    chunks = [*flow.stream(lg.Command(resume={pause.id: "yes"}), THREAD)]
    check(lg, lambda: chunks, lgkit=[{"__interrupt__": ()}], langgraph=[])


# Mixed graphs. With LangGraph as `lg` they are pure.


def test_a_run_from_deep_inside_would_take_an_input_twice(lg):
    remembering = lg.builder("a", a=lg.asking("go?")).compile(checkpointer=True)
    graph = LANGGRAPH.saved("s", s=lg.graph("m", m=remembering))
    graph.invoke({"log": ["in"]}, THREAD)
    graph.invoke(None, below(graph, 2).config)
    check(lg, lambda: below(graph, 2).values["log"], lgkit=["in"], langgraph=["in", "in"])


def test_a_child_without_history_would_forget_an_answer(lg):
    inner = lg.builder("a", a=lg.asking("first?", "second?")).compile(checkpointer=False)
    graph = LANGGRAPH.saved("s", s=inner)
    result, asked = graph.invoke(IN, THREAD), []
    for _ in range(2):
        result = graph.invoke(lg.Command(resume={result["__interrupt__"][0].id: "yes"}), THREAD)
        asked += questions(result)
    check(lg, lambda: asked, lgkit=["second?", "first?"], langgraph=["first?", "first?"])


def test_a_plain_answer_would_go_to_an_answered_question(lg):
    ask, fail_once = LANGGRAPH.asking, failing(OSError())
    inner = LANGGRAPH.graph("a>b", a=lambda s: ask("first?")(s) and fail_once(s), b=ask("last?"))
    graph = lg.saved("s", s=inner)
    graph.invoke(IN, THREAD)
    with pytest.raises(OSError):
        graph.invoke(lg.Command(resume="one"), THREAD)
    result = graph.invoke(lg.Command(resume="two"), THREAD)
    check(lg, lambda: questions(result), lgkit=["last?"], langgraph=[])


# The slips that called_tasks.py takes out


def test_the_namespace_of_a_tasks_custom_chunk(lg):
    write = lg.task(name="write")(lambda: lg.get_stream_writer()("chunk"))
    flow = saved_flow(lg, lambda value: write().result())
    ((path, _),) = flow.stream(1, THREAD, stream_mode="custom", subgraphs=True)
    check(lg, lambda: len(path), lgkit=0, langgraph=1)


def test_a_finished_task_is_announced_again(lg):
    work = lg.task(name="work")(lambda: 1)
    flow = saved_flow(lg, lambda value: [work().result(), lg.interrupt("go?")])
    flow.invoke(1, THREAD)
    events = flow.stream(lg.Command(resume="yes"), THREAD, stream_mode="tasks")
    check(lg, lambda: [each["name"] for each in events].count("work"), lgkit=0, langgraph=1)


def test_a_tasks_question_in_a_subgraph_is_listed_twice(lg):
    graph = lg.saved("s", s=lg.graph("a", a=lambda state: asker(lg, "go?")().result()))
    check(lg, lambda: len(questions(graph.invoke(IN, THREAD))), lgkit=1, langgraph=2)


def test_the_graphs_around_a_subgraph_that_a_task_calls(lg):
    inner = lg.graph("a", a=lambda s: {"x": len(lg.get_config()["configurable"]["checkpoint_map"])})
    step = lg.task(name="step")(lambda: inner.invoke(IN))
    flow = saved_flow(lg, lambda value: step().result())
    check(lg, lambda: flow.invoke(1, THREAD)["x"], lgkit=2, langgraph=3)


def test_a_question_is_written_into_the_last_result(lg):
    flow = saved_flow(lg, lambda asks: {"answer": asks and lg.interrupt("go?")})
    flow.invoke(False, THREAD)
    flow.invoke(True, THREAD)
    chunks = flow.stream(None, THREAD, stream_mode=["values", "checkpoints"])
    (saved,) = [data for mode, data in [*chunks] if mode == "checkpoints"]
    check(lg, lambda: "__interrupt__" in saved["values"], lgkit=False, langgraph=True)
