"""Where lgkit's functional API does more than LangGraph's, or has only its own parts to use."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lgkit
from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.errors import EmptyInputError, InvalidUpdateError, ThreadConflictError
from lgkit.func import entrypoint, task
from lgkit.types import Command, RetryPolicy, interrupt
from tests.compat.runtimes import PATIENCE, THREAD, Api, history, questions

AT_ONCE = RetryPolicy(initial_interval=0.001, jitter=False)


@task
def ask(question):
    return interrupt(question)


@task
def double(n):
    return 2 * n


def counting():
    """Return a task that gives its label, and how often it has now run with that label."""
    runs = []
    return task(lambda label: runs.append(label) or f"{label}{runs.count(label)}", name="step")


def python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


# Storage

KILLED = """
import os, sys
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.func import entrypoint, task
from lgkit.types import Command, interrupt

path, turn = sys.argv[1:]

@task
def step(label):
    print(label, flush=True)
    return {label: turn}

with SqliteSaver.from_conn_string(path) as saver:
    @entrypoint(saver)
    def job(x):
        done = [x, step("a").result(), interrupt("?"), step("b").result()]
        if turn == "2":
            os._exit(0)
        return [*done, step("c").result()]

    input = {"1": "in", "2": Command(resume="yes"), "3": None}[turn]
    result = job.invoke(input, {"configurable": {"thread_id": "t"}})
    print("paused" if isinstance(result, dict) else result)
"""


def test_finished_tasks_and_answers_outlive_a_killed_process(tmp_path):
    turns = [python(KILLED, tmp_path / "db", turn) for turn in (1, 2, 3)]
    assert [turn.stdout.splitlines() or turn.stderr for turn in turns] == [
        ["a", "paused"],
        ["b"],
        ["c", "['in', {'a': '1'}, 'yes', {'b': '2'}, {'c': '3'}]"],
    ]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_many_parallel_results_reopen_from_a_database(tmp_path, asynchronous):
    step, labels = counting(), [f"{n}{'x' * 2000}" for n in range(200)]

    def job(labels):
        return [future.result() for future in [*map(step, labels)]], interrupt("?")

    for input in (labels, Command(resume=1)):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
            graph = entrypoint(saver)(job)
            run = graph.ainvoke(input, THREAD) if asynchronous else graph.invoke(input, THREAD)
            result = asyncio.run(run) if asynchronous else run
    assert result == ([f"{label}1" for label in labels], 1)


def test_a_result_that_cannot_be_stored_names_its_task(tmp_path):
    lock = task(threading.Lock, name="make_lock")
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        job = entrypoint(saver)(lambda x: bool(lock().result()))
        with pytest.raises(TypeError, match=r"'make_lock'.*cannot be stored"):
            job.invoke(0, THREAD)


def test_a_failed_commit_ends_the_run_even_if_the_entrypoint_catches_it():
    @entrypoint(InMemorySaver())
    def job(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(job.update_state, THREAD, "another writer").result()
        return repr(double(1).exception())

    with pytest.raises(ThreadConflictError):
        job.invoke(0, THREAD)
    assert job.get_state(THREAD).values == "another writer"


def test_editing_a_result_in_place_does_not_change_what_is_stored():
    start = task(lambda: ["start"])

    @entrypoint(InMemorySaver())
    def job(x):
        (words := start().result()).append("more")
        return words, interrupt("?")

    job.invoke(0, THREAD)
    assert job.invoke(Command(resume=1), THREAD) == (["start", "more"], 1)


# Each result and answer reaches the right call


def test_a_plain_answer_goes_to_the_question_that_was_shown():
    b_has_asked = threading.Event()

    @task
    def ask_in_turn(label):
        assert label == "b" or b_has_asked.wait(PATIENCE)
        try:
            return interrupt(label)
        finally:
            b_has_asked.set()

    job = entrypoint(InMemorySaver())(lambda x: [f.result() for f in [*map(ask_in_turn, x)]])
    assert questions(job.invoke("ab", THREAD)) == ["a"]
    b_has_asked.clear()
    assert questions(job.invoke(Command(resume="A"), THREAD)) == ["b"]
    assert job.invoke(Command(resume="B"), THREAD) == ["A", "B"]


def test_calls_that_come_in_another_order_get_their_own_results():
    step, delays = counting(), {"a": 2, "b": 0}

    async def pipeline(label):
        for _ in range(delays[label]):
            await asyncio.sleep(0)
        return await step(label)

    @entrypoint(InMemorySaver())
    async def job(labels):
        return await asyncio.gather(*map(pipeline, labels)), interrupt("?")

    asyncio.run(job.ainvoke("ab", THREAD))
    delays.update(a=0, b=2)
    assert asyncio.run(job.ainvoke(Command(resume=1), THREAD)) == (["a1", "b1"], 1)


def test_a_call_that_took_the_result_of_another_is_warned_of():
    step, labels = counting(), ["b"]
    job = entrypoint(InMemorySaver())(lambda x: [step(n).result() for n in labels] + [interrupt(0)])
    job.invoke(0, THREAD)
    labels.insert(0, "a")
    with pytest.warns(UserWarning, match="'step' is called in another order"):
        job.invoke(Command(resume=1), THREAD)


def test_a_task_that_is_added_before_resuming_leaves_the_others_their_results():
    step, added = counting(), []

    @entrypoint(InMemorySaver())
    def job(x):
        return [*(double(n).result() for n in added), step("a").result(), ask("?").result()]

    job.invoke(0, THREAD)
    added.append(4)
    assert job.invoke(Command(resume=1), THREAD) == [8, "a1", 1]


def test_resuming_after_a_retry_uses_the_last_attempts_results():
    step = counting()

    @entrypoint(InMemorySaver(), retry_policy=AT_ONCE)
    def job(x):
        if (first := step("a").result()) == "a1":
            step("b").result()
            raise ConnectionError
        return first, ask("?").result(), step("b").result()

    job.invoke(0, THREAD)
    assert job.invoke(Command(resume=1), THREAD) == ("a2", 1, "b2")


def test_a_handler_and_a_router_do_not_get_the_results_of_their_nodes_tasks(kit):
    step, seen = counting(), []

    def node(state):
        raise ValueError(step("x").result())

    def router(state):
        seen.append(step("x").result())
        return "__end__" if len(seen) > 1 else 1 / 0

    def logs(state):
        return {"log": [step("x").result()]}

    handled = kit.saved("a", a={"action": node, "error_handler": logs})
    assert handled.invoke({}, THREAD) == {"log": ["x2"]}
    routed = kit.save(kit.builder("a", a=logs).add_conditional_edges("a", router))
    with pytest.raises(ZeroDivisionError):
        routed.invoke({}, THREAD)
    assert (routed.invoke(None, THREAD), seen) == ({"log": ["x3"]}, ["x4", "x4"])


def test_parallel_parts_and_tasks_nest_either_way(kit):
    step = counting()
    parts = {"a": lambda s: step("a").result() + interrupt("?"), "b": lambda s: step("b").result()}
    builder = kit.builder("").add_parallel_nodes("both", parts, lambda found: {"log": found})
    graph = builder.add_edge("__start__", "both").compile()
    consult = task(lambda: graph.invoke({})["log"])
    job = entrypoint(InMemorySaver())(lambda x: consult().result())
    job.invoke(0, THREAD)
    assert job.invoke(Command(resume="!"), THREAD) == ["a1!", "b1"]


def test_two_tasks_that_run_tools_keep_their_finished_calls_apart(kit):
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool

    @tool
    def act(word: str) -> str:
        """Repeat a word, or ask for one."""
        return word or interrupt("?")

    @task
    def use_tools(word):
        calls = [{"name": "act", "args": {"word": w}, "id": str(bool(w))} for w in (word, "")]
        return [m.content for m in kit.ToolNode([act]).invoke([AIMessage("", tool_calls=calls)])]

    job = entrypoint(InMemorySaver())(lambda x: [f.result() for f in [*map(use_tools, x)]])
    job.invoke("ab", THREAD)
    job.invoke(Command(resume="1"), THREAD)
    assert job.invoke(Command(resume="2"), THREAD) == [["a", "1"], ["b", "2"]]


def test_an_old_question_is_answered_anew_with_the_work_before_it_kept():
    step = counting()
    job = entrypoint(InMemorySaver())(
        lambda x: [step("a").result(), ask("?").result(), step("b").result()]
    )
    job.invoke(0, THREAD)
    paused = job.get_state(THREAD).config
    assert job.invoke(Command(resume="yes"), THREAD) == ["a1", "yes", "b1"]
    assert job.invoke(Command(resume="no"), paused) == ["a1", "no", "b2"]


def test_a_replay_from_inside_a_tasks_subgraph_reaches_the_later_tasks(kit):
    step = counting()
    inner = kit.graph("a>b", b=lambda state: {"log": [step("b").result()]})
    consult, echo = task(lambda: inner.invoke({})["log"]), task(lambda value: value)
    job = entrypoint(InMemorySaver())(lambda x: echo(consult().result()).result())
    chunks = job.stream(0, THREAD, stream_mode="checkpoints", subgraphs=True)
    (inside,) = [chunk["config"] for _, chunk in chunks if chunk["next"] == ["b"]]
    assert job.invoke(None, inside) == ["a", "b2"]


# Nothing is lost in silence


def test_a_question_that_nobody_waits_for_still_pauses_the_run():
    answers = []
    approve = task(lambda: answers.append(interrupt("?")))
    job = entrypoint(InMemorySaver())(lambda x: approve() and "done")
    assert questions(job.invoke(0, THREAD)) == ["?"]
    assert (job.invoke(Command(resume=1), THREAD), answers) == ("done", [1])


def test_a_failure_that_nobody_reads_is_warned_of():
    job = entrypoint()(lambda x: task(lambda: 1 / 0, name="divide")() and "done")
    with pytest.warns(UserWarning, match="'divide' failed with ZeroDivisionError"):
        assert job.invoke(0) == "done"


def test_a_failure_keeps_the_plain_tasks_that_were_running():
    step, failed, errors = counting(), threading.Event(), [ValueError("once")]
    slow = task(lambda: failed.wait(PATIENCE) and step("slow").result())

    @entrypoint(InMemorySaver())
    def job(x):
        future = slow()
        if errors:
            failed.set()
            raise errors.pop()
        return future.result()

    with pytest.raises(ValueError, match="once"):
        job.invoke(0, THREAD)
    assert [*job.stream(None, THREAD)] == [{"job": "slow1"}]


def test_leaving_a_stream_stops_an_entrypoint_at_its_next_task():
    step, stop = counting(), []

    @entrypoint(InMemorySaver())
    def job(x):
        first = step("a").result()
        while not stop:
            double(1).result()
        return first

    stream = job.stream(0, THREAD)
    assert next(stream) == {"step": "a1"}
    stream.close()
    stop.append(True)
    assert job.invoke(None, THREAD) == "a1"


def test_a_cancelled_run_keeps_its_finished_tasks():
    step, waits = counting(), [PATIENCE, 0]

    async def main():
        reached = asyncio.Event()

        @task
        async def wait():
            reached.set()
            await asyncio.sleep(waits.pop(0))

        @entrypoint(InMemorySaver())
        async def job(x):
            return await step("a"), await wait()

        running = asyncio.create_task(job.ainvoke(0, THREAD))
        await reached.wait()
        running.cancel()
        await asyncio.wait([running])
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return await job.ainvoke(None, THREAD)

    assert asyncio.run(main()) == ("a1", None)


def test_tasks_that_wait_for_tasks_cannot_use_up_the_threads():
    @task
    def fibonacci(n):
        return n if n < 2 else sum(f.result() for f in [fibonacci(n - 1), fibonacci(n - 2)])

    assert entrypoint()(lambda n: fibonacci(n).result()).invoke(7, {"max_concurrency": 1}) == 13


def test_sync_and_async_mix_under_invoke():
    @task
    async def add_one(n):
        return await double(n) + 1

    @entrypoint()
    async def asynchronous(n):
        return await asyncio.gather(add_one(n), double(n))

    async def helper(n):
        return await double(n)

    plain = entrypoint()(lambda n: [add_one(n).result(), asyncio.run(helper(n))])
    assert asynchronous.invoke(1) == plain.invoke(1) == [3, 2]


# Mistakes


def test_a_task_in_a_langgraph_node_names_the_import():
    pytest.importorskip("langgraph")
    theirs = Api("langgraph").graph("a", a=lambda state: {"x": double(1).result()})
    for graph in (theirs, entrypoint()(lambda state: theirs.invoke(state))):
        with pytest.raises(RuntimeError, match=r"'double'.*from langgraph\.func import task"):
            graph.invoke({})


def test_a_task_in_a_thread_without_the_context_says_what_to_do():
    @entrypoint()
    def job(n):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(double, n).result()

    with pytest.raises(RuntimeError, match=r"'double' was called outside.*copy_context"):
        job.invoke(1)
    assert double.func(1) == 2


def test_slips_with_an_entrypoint_are_explained():
    with pytest.raises(TypeError, match=r"@entrypoint\(\) above len"):
        entrypoint(len)
    job = entrypoint(InMemorySaver())(lambda x: interrupt("?"))
    with pytest.raises(EmptyInputError, match="Check the thread_id"):
        job.invoke(Command(resume=1), THREAD)
    assert history(job) == []
    job.invoke(0, THREAD)
    with pytest.raises(InvalidUpdateError, match="invoke it"):
        job.update_state(THREAD, 1, as_node="__input__")
    with pytest.warns(UserWarning, match="have no effect"):
        assert job.invoke(Command(resume=1, update={"x": 2}), THREAD) == 1


def test_the_functional_api_loads_nothing_heavy():
    program = """
import sys
from lgkit.func import entrypoint, task
print(entrypoint()(lambda n: task(abs)(n).result()).invoke(-1))
print(sorted({"asyncio", "pydantic", "langchain_core", "langgraph"} & sys.modules.keys()))
"""
    assert python(program).stdout.splitlines() == ["1", "[]"]


# The debugger


def test_the_debugger_steps_through_an_entrypoint():
    step = counting()
    loud = task(lambda: print("from a task"))

    @entrypoint()
    def job(label, previous):
        loud().result()
        return {"draft": step(label).result(), "verdict": ask("ok?").result()}

    dbg = lgkit.debug(job, "a")
    assert dbg.next == ("job",)
    dbg.step()
    assert [question.value for question in dbg.interrupts] == ["ok?"]
    dbg.resume("yes")
    assert (dbg.state, dbg.next) == ({"draft": "a1", "verdict": "yes"}, ())


def test_the_work_of_storing_tasks_grows_with_their_number():
    def calls_in_the_saver(tasks):
        calls, saver, echo = [], InMemorySaver(), task(lambda n: n)

        def profile(frame, event, _):
            if event == "call" and frame.f_globals["__name__"].startswith("lgkit.checkpoint"):
                calls.append(frame.f_code)

        job = entrypoint(saver)(lambda count: sum(echo(n).result() for n in range(count)))
        threading.setprofile(profile)
        sys.setprofile(profile)
        try:
            assert job.invoke(tasks, THREAD) == sum(range(tasks))
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
        return len(calls)

    assert 5 < calls_in_the_saver(300) / calls_in_the_saver(30) < 11
