"""Entrypoints and tasks that ask, fail and resume, alone and together with graphs."""

import asyncio
import threading

import pytest

from tests.compat.runtimes import PATIENCE, THREAD, before, outline, questions


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def call(graph, input, config=THREAD, **options):
        if request.param == "sync":
            return graph.invoke(input, config, **options)
        return asyncio.run(graph.ainvoke(input, config, **options))

    return call


def logging(lg, runs):
    """Return a task that notes each of its runs, and returns its label and that run's number."""

    @lg.task
    def step(label):
        runs.append(label)
        return f"{label}{runs.count(label)}"

    return step


def asking(lg):
    return lg.task(lambda question: lg.interrupt(question), name="ask")


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_finished_tasks_are_not_run_again_after_questions(lg, invoke, durability):
    runs = []
    step, ask = logging(lg, runs), asking(lg)

    @lg.entrypoint(lg.InMemorySaver())
    def job(x):
        first = [step("a").result(), ask("in a task").result(), step("a").result()]
        return [x, *first, lg.interrupt("in the entrypoint"), step("b").result()]

    assert questions(invoke(job, 0, durability=durability)) == ["in a task"]
    paused = job.get_state(THREAD)
    assert (paused.next, [q.value for q in paused.interrupts]) == (("job",), ["in a task"])
    second = invoke(job, lg.Command(resume="one"), durability=durability)
    assert questions(second) == ["in the entrypoint"]
    result = invoke(job, lg.Command(resume="two"), durability=durability)
    assert (result, runs) == ([0, "a1", "one", "a2", "two", "b1"], ["a", "a", "b"])


def test_finished_tasks_are_not_run_again_after_a_failure(lg, invoke):
    runs, errors = [], [ValueError("once")]
    step, nothing = logging(lg, runs), lg.task(lambda: runs.append("nothing"))

    @lg.task
    def outer():
        first = step("a").result()
        if errors:
            raise errors.pop()
        return first

    @lg.entrypoint(lg.InMemorySaver())
    def job(x):
        return [nothing().result(), outer().result()]

    with pytest.raises(ValueError, match="once"):
        invoke(job, 0)
    assert "once" in str(job.get_state(THREAD).tasks[0].error)
    assert (invoke(job, None), runs) == ([None, "a1"], ["nothing", "a"])


def test_resuming_streams_only_the_new_work(lg):
    step, ask = logging(lg, []), asking(lg)

    @lg.entrypoint(lg.InMemorySaver())
    def job(x):
        return [step("a").result(), ask("ok?").result()]

    first, pause = job.stream(0, THREAD)
    assert (first, questions(pause)) == ({"step": "a1"}, ["ok?"])
    assert list(job.stream(lg.Command(resume=1), THREAD)) == [{"ask": 1}, {"job": ["a1", 1]}]


def test_a_new_input_runs_the_tasks_afresh(lg):
    step = logging(lg, [])
    job = lg.entrypoint(lg.InMemorySaver())(lambda x: [x, step("a").result(), lg.interrupt("?")])
    job.invoke("old", THREAD)
    job.invoke("new", THREAD)
    assert job.invoke(lg.Command(resume=1), THREAD) == ["new", "a2", 1]


def test_a_task_keeps_its_result_when_its_arguments_vary(lg):
    ticks, echo = iter(range(9)), lg.task(lambda tick: tick)

    @lg.entrypoint(lg.InMemorySaver())
    def job(x):
        return [echo(next(ticks)).result(), lg.interrupt("?")]

    job.invoke(0, THREAD)
    assert job.invoke(lg.Command(resume=1), THREAD) == [0, 1]


def test_a_task_may_ask_several_times(lg, invoke):
    twice = lg.task(lambda: [lg.interrupt("first"), lg.interrupt("second")])
    job = lg.entrypoint(lg.InMemorySaver())(lambda x: twice().result())
    assert questions(invoke(job, 0)) == ["first"]
    assert questions(invoke(job, lg.Command(resume=1))) == ["second"]
    assert invoke(job, lg.Command(resume=2)) == [1, 2]


def test_parallel_tasks_that_each_ask_are_answered_in_turn(lg):
    runs, together = [], threading.Barrier(3, timeout=PATIENCE)
    step = logging(lg, runs)

    @lg.task
    def review(label):
        first = label not in runs
        draft = step(label).result()
        if first:
            together.wait()
        return f"{draft} {lg.interrupt(label)}"

    job = lg.entrypoint(lg.InMemorySaver())(lambda x: [f.result() for f in [*map(review, x)]])
    config = {**THREAD, "max_concurrency": 16}
    result = job.invoke("abc", config)
    for label in "abc":
        (question,) = result["__interrupt__"]
        assert question.value == label
        result = job.invoke(lg.Command(resume={question.id: label.upper()}), config)
    assert (result, sorted(runs)) == (["a1 A", "b1 B", "c1 C"], ["a", "b", "c"])


def test_gathered_tasks_each_get_their_own_answer(lg):
    @lg.task
    async def ask(label):
        return f"{label} {lg.interrupt(label)}"

    @lg.entrypoint(lg.InMemorySaver())
    async def job(labels):
        return await asyncio.gather(*map(ask, labels))

    async def main():
        result = await job.ainvoke("ab", THREAD)
        while isinstance(result, dict):
            answers = {q.id: q.value.upper() for q in result["__interrupt__"]}
            result = await job.ainvoke(lg.Command(resume=answers), THREAD)
        return result

    assert asyncio.run(main()) == ["a A", "b B"]


def test_a_breakpoint_holds_the_input(lg):
    job = lg.entrypoint(lg.InMemorySaver())(lambda x: x + 1)
    assert job.invoke(1, THREAD, interrupt_before="*") is None
    assert job.invoke(None, THREAD) == 2


# History


def remembering(lg, runs):
    step = logging(lg, runs)

    @lg.entrypoint(lg.InMemorySaver())
    def job(label, previous):
        return [*(previous or []), step(label).result()]

    return job


def test_a_replay_runs_the_tasks_again_on_that_runs_input(lg, invoke):
    job = remembering(lg, [])
    invoke(job, "a")
    invoke(job, "b")
    assert invoke(job, None, before(job, "job").config) == ["a1", "b2"]
    assert outline(job)[-2:] == [(2, "fork", ("job",)), (3, "loop", ())]


def test_a_new_input_on_an_old_checkpoint_gets_that_previous(lg):
    job = remembering(lg, [])
    job.invoke("a", THREAD)
    early = job.get_state(THREAD).config
    job.invoke("b", THREAD)
    assert job.invoke("c", early) == ["a1", "c1"]


def test_update_state_stands_for_a_result(lg):
    job = remembering(lg, [])
    job.update_state(THREAD, lg.entrypoint.final(value={"shown": 1}, save=["seed"]))
    assert (job.get_state(THREAD).values, job.get_state(THREAD).next) == ({"shown": 1}, ())
    assert job.invoke("a", THREAD) == ["seed", "a1"]
    job.update_state(THREAD, ["edited"], as_node="job")
    assert job.invoke("b", THREAD) == ["edited", "b1"]


def test_update_state_ends_a_paused_run(lg):
    job = lg.entrypoint(lg.InMemorySaver())(lambda x: lg.interrupt("?"))
    job.invoke(0, THREAD)
    job.update_state(THREAD, "given up")
    assert (job.get_state(THREAD).next, job.invoke(None, THREAD)) == ((), "given up")


# With graphs


def test_nodes_call_tasks(lg, invoke):
    runs = []
    step, ask = logging(lg, runs), asking(lg)
    graph = lg.saved(
        "a>b",
        a=lambda state: {"log": [step("a").result(), ask("?").result()]},
        b=lambda state: {"log": [step("a").result()]},
    )
    assert questions(invoke(graph, {"log": []})) == ["?"]
    assert invoke(graph, lg.Command(resume="yes")) == {"log": ["a1", "yes", "a2"]}


def test_each_send_has_its_own_tasks(lg, invoke):
    runs = []
    step = logging(lg, runs)
    builder = lg.builder("", work=lambda x: {"log": [step(x).result() + lg.interrupt(x)]})
    builder.add_conditional_edges("__start__", lambda state: [lg.Send("work", x) for x in "ab"])
    graph = lg.save(builder)
    answers = {q.id: q.value.upper() for q in invoke(graph, {"log": []})["__interrupt__"]}
    assert invoke(graph, lg.Command(resume=answers)) == {"log": ["a1A", "b1B"]}


def test_a_router_calls_a_task(lg):
    choose = lg.task(lambda: "b", name="choose")
    builder = lg.builder("a", b={})
    graph = builder.add_conditional_edges("a", lambda state: choose().result()).compile()
    assert list(graph.stream({"log": []})) == [
        {"choose": "b"},
        {"a": {"log": ["a"]}},
        {"b": {"log": ["b"]}},
    ]


def test_tasks_call_a_graph_that_pauses(lg, invoke):
    runs = []
    inner = lg.graph("a>b", a=lambda state: runs.append(state["x"]), b=lg.asking("?"))
    consult = lg.task(lambda x: inner.invoke({"x": x})["log"])
    job = lg.entrypoint(lg.InMemorySaver())(lambda x: consult(1).result() + consult(2).result())
    assert questions(invoke(job, 0)) == ["?"]
    assert questions(invoke(job, lg.Command(resume="one"))) == ["?"]
    assert (invoke(job, lg.Command(resume="two")), runs) == (["one", "two"], [1, 2])


def test_an_entrypoint_in_a_task_pauses_and_streams_under_its_namespace(lg):
    step = logging(lg, [])

    @lg.entrypoint()
    def inner(label, previous):
        return [previous, step(label).result(), lg.interrupt("?")]

    delegate = lg.task(lambda label: inner.invoke(label), name="delegate")

    @lg.entrypoint(lg.InMemorySaver())
    def job(label):
        return delegate(label).result()

    def stream(input):
        chunks = job.stream(input, THREAD, subgraphs=True)
        return [([part.split(":")[0] for part in path], *chunk) for path, chunk in chunks]

    below = ["job", "delegate"]
    assert stream("a") == [(below, "step"), (below, "__interrupt__"), ([], "__interrupt__")]
    assert stream(lg.Command(resume=1)) == [(below, "inner"), ([], "delegate"), ([], "job")]
    assert job.get_state(THREAD).values == [None, "a1", 1]


@pytest.mark.parametrize("as_node", [True, False], ids=["as a node", "called in a node"])
def test_an_entrypoint_inside_a_graph(lg, invoke, as_node):
    step = logging(lg, [])

    @lg.entrypoint()
    def inner(state, runtime):
        return {"log": [step(state["log"][-1]).result(), runtime.context, lg.interrupt("?")]}

    graph = lg.saved("a>b", b=inner if as_node else lambda state: inner.invoke(state))
    assert questions(invoke(graph, {"log": []}, context="here")) == ["?"]
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.next == ("inner",)
    assert invoke(graph, lg.Command(resume=1), context="here") == {"log": ["a", "a1", "here", 1]}


def test_an_entrypoint_calls_a_graph_and_another_entrypoint(lg, invoke):
    graph, other = lg.graph("a", a=lg.asking("graph")), lg.entrypoint()(lambda x: lg.interrupt(x))

    @lg.entrypoint(lg.InMemorySaver())
    def job(x):
        return [*graph.invoke({"log": []})["log"], other.invoke("other")]

    assert questions(invoke(job, 0)) == ["graph"]
    assert questions(invoke(job, lg.Command(resume=1))) == ["other"]
    assert invoke(job, lg.Command(resume=2)) == [1, 2]


def test_an_inner_entrypoint_can_remember(lg):
    total = lg.entrypoint(checkpointer=True)(lambda n, previous: n + (previous or 0))
    job = lg.entrypoint(lg.InMemorySaver())(lambda n: total.invoke(n))
    assert [job.invoke(n, THREAD) for n in (1, 2)] == [1, 3]


def test_a_plain_answer_reaches_a_subgraph_that_was_edited_while_it_was_paused(lg):
    step, inner = logging(lg, []), lg.graph("a>b", b=lg.asking("?"))
    job = lg.entrypoint(lg.InMemorySaver())(lambda x: [step("a").result(), inner.invoke({})["log"]])
    job.invoke(0, THREAD)
    job.update_state(job.get_state(THREAD).tasks[0].state, {"log": ["edit"]})
    assert job.invoke(lg.Command(resume="yes"), THREAD) == ["a1", ["a", "edit", "yes"]]
