"""Entrypoints and tasks: what they take, return and stream, and their policies."""

import asyncio
import concurrent.futures
import functools
import threading
from dataclasses import dataclass
from typing import TypedDict

import pytest

from tests.compat.runtimes import PATIENCE, THREAD, collect, history, outline


def double(n):
    return 2 * n


def quickly(lg, **options):
    return lg.RetryPolicy(initial_interval=0.001, jitter=False, **options)


# Inputs and results


@pytest.mark.parametrize("value", [0, "", [], {}, {"a": 1}, [1, 2], False])
def test_an_entrypoint_takes_and_returns_any_value(lg, value):
    assert lg.entrypoint(lg.InMemorySaver())(lambda x: x).invoke(value, THREAD) == value


def test_an_annotated_input_is_passed_as_it_is(lg):
    class Order(TypedDict):
        item: str

    @lg.entrypoint()
    def job(order: Order) -> Order:
        return order

    assert job.invoke({"item": "tea", "extra": 1}) == {"item": "tea", "extra": 1}


def test_a_returned_command_is_a_value(lg):
    job = lg.entrypoint()(lambda x: lg.Command(update={"x": x}, goto="elsewhere"))
    assert job.invoke(1) == lg.Command(update={"x": 1}, goto="elsewhere")


def test_previous_is_the_threads_last_result(lg):
    @lg.entrypoint(lg.InMemorySaver())
    def total(n, *, previous=None):
        return n + (previous or 0)

    other = {"configurable": {"thread_id": "other"}}
    assert [total.invoke(1, THREAD), total.invoke(2, THREAD), total.invoke(5, other)] == [1, 3, 5]


def test_final_returns_one_value_and_saves_another(lg):
    @lg.entrypoint(lg.InMemorySaver())
    def job(n, previous) -> lg.entrypoint.final[list[int], int]:
        return lg.entrypoint.final(value=[previous], save=2 * n or None)

    assert [job.invoke(n, THREAD) for n in (3, 0, 1)] == [[None], [6], [None]]
    assert job.get_state(THREAD).values == [None]
    assert job.get_output_jsonschema()["items"] == {"type": "integer"}


def test_editing_previous_in_place_does_not_change_history(lg):
    @lg.entrypoint(lg.InMemorySaver())
    def job(word, previous):
        words = previous or []
        words.append(word)
        return words

    assert [job.invoke(word, THREAD) for word in "ab"] == [["a"], ["a", "b"]]
    assert [s.values for s in history(job)] == [None, ["a"], ["a"], ["a", "b"]]


def test_an_entrypoint_and_its_tasks_are_given_the_runs_surroundings(lg):
    @dataclass
    class Context:
        user: str

    @lg.task
    def look(label, config, runtime):
        lg.get_stream_writer()(label)
        node = config["metadata"]["langgraph_node"]
        return node, runtime.context.user, runtime.previous, lg.get_store().get(("n",), "k").value

    @lg.entrypoint(lg.InMemorySaver(), lg.InMemoryStore(), context_schema=Context)
    def job(x, *, config, store, writer, runtime):
        store.put(("n",), "k", {"x": x})
        writer([config["configurable"]["thread_id"], runtime.previous])
        writer(look("looked").result())
        return x

    job.invoke(1, THREAD, context=Context("ann"))
    assert list(job.stream(2, THREAD, context={"user": "bo"}, stream_mode="custom")) == [
        ["t", 1],
        "looked",
        ("look", "bo", 1, {"x": 2}),
    ]


def test_an_argument_that_the_call_gives_is_not_filled_in(lg):
    pick = lg.task(lambda store, writer: (store, writer))
    job = lg.entrypoint()(lambda x: pick(store="corner shop", writer="Ann").result())
    assert job.invoke(0) == ("corner shop", "Ann")


def test_a_task_may_be_any_callable_and_have_any_name(lg):
    class Scaler:
        def scale(self, n):
            return 3 * n

    tasks = [
        lg.task(double),
        lg.task(Scaler().scale, name="triple"),
        lg.task(functools.partial(pow, 2)),
    ]
    job = lg.entrypoint()(lambda n: sum(each(n).result() for each in tasks))
    assert list(job.stream(4)) == [{"double": 8}, {"triple": 12}, {"pow": 16}, {"<lambda>": 36}]


def test_what_cannot_be_an_entrypoint_or_have_a_timeout_is_refused(lg):
    def generator(x):
        yield x

    with pytest.raises(NotImplementedError, match="Generators are not supported"):
        lg.entrypoint()(generator)
    with pytest.raises(ValueError, match="at least one parameter"):
        lg.entrypoint()(lambda: 1)
    with pytest.raises(ValueError, match="only supported for async"):
        lg.task(timeout=1)(double)
    with pytest.raises(lg.EmptyInputError):
        lg.entrypoint()(double).invoke(None)


def test_a_task_cannot_be_called_outside_a_run(lg):
    with pytest.raises(RuntimeError, match="outside of a runn"):
        lg.task(double)(1)


# Futures


def test_tasks_run_at_once(lg):
    together = threading.Barrier(3, timeout=PATIENCE)
    meet = lg.task(lambda n: (together.wait(), n)[1])
    job = lg.entrypoint()(lambda ns: [f.result() for f in [meet(n) for n in ns]])
    assert job.invoke([1, 2, 3]) == [1, 2, 3]


def test_futures_work_with_wait_and_as_completed(lg):
    go = threading.Event()
    slow, quick = lg.task(lambda: go.wait(PATIENCE) and "slow"), lg.task(lambda: "quick")

    @lg.entrypoint()
    def job(x):
        futures = [slow(), quick()]
        done, waiting = concurrent.futures.wait(futures, return_when="FIRST_COMPLETED")
        assert (done, waiting) == ({futures[1]}, {futures[0]})
        order = []
        for future in concurrent.futures.as_completed(futures):
            order.append(future.result())
            go.set()
        return order

    assert job.invoke(0) == ["quick", "slow"]


def test_async_futures_work_with_gather_wait_and_as_completed(lg):
    plain = lg.task(double)

    @lg.task
    async def waits(n):
        await asyncio.sleep(0)
        return await plain(n) + 1

    @lg.entrypoint()
    async def job(n):
        done, _ = await asyncio.wait([waits(n), plain(n)])
        completed = [await each for each in asyncio.as_completed([waits(n)])]
        return await asyncio.gather(waits(n), plain(n)), sorted(f.result() for f in done), completed

    assert asyncio.run(job.ainvoke(1)) == ([3, 2], [2, 3], [3])


def test_cancelling_a_future_cancels_an_async_task(lg):
    @lg.entrypoint()
    async def job(x):
        started, cancelled = asyncio.Event(), asyncio.Event()

        @lg.task
        async def endless():
            started.set()
            try:
                await asyncio.sleep(PATIENCE)
            except asyncio.CancelledError:
                cancelled.set()
                raise

        future = endless()
        await started.wait()
        future.cancel()
        return await asyncio.wait_for(cancelled.wait(), PATIENCE)

    assert asyncio.run(job.ainvoke(0)) is True


def test_a_plain_entrypoint_runs_under_ainvoke_and_inside_a_running_loop(lg):
    doubling = lg.task(double)
    job = lg.entrypoint()(lambda n: doubling(n).result())

    async def main():
        return await job.ainvoke(1), job.invoke(2)

    assert asyncio.run(main()) == (2, 4)


def test_max_concurrency_limits_tasks(lg):
    running, most = set(), []

    @lg.task
    async def work(n):
        running.add(n)
        await asyncio.sleep(0.001)
        most.append(len(running))
        running.remove(n)

    @lg.entrypoint()
    async def job(count):
        await asyncio.gather(*map(work, range(count)))

    asyncio.run(job.ainvoke(8, {"max_concurrency": 3}))
    assert len(most) == 8
    assert max(most) <= 3


def test_a_tasks_error_can_be_caught(lg):
    divide = lg.task(lambda n: 1 / n)

    @lg.entrypoint(lg.InMemorySaver())
    def job(n):
        try:
            return divide(n).result()
        except ZeroDivisionError:
            return "caught"

    assert job.invoke(0, THREAD) == "caught"
    assert job.get_state(THREAD).next == ()


def test_a_run_waits_for_a_task_that_nobody_waits_for(lg):
    returning, done = threading.Event(), []
    late = lg.task(lambda: done.append(returning.wait(PATIENCE)))

    @lg.entrypoint()
    def job(x):
        late()
        returning.set()
        return "early"

    assert (job.invoke(0), done) == ("early", [True])


# Streams and snapshots


def nested(lg):
    inner = lg.task(double)
    outer = lg.task(lambda n: inner(n).result() + 1, name="outer")

    @lg.entrypoint(lg.InMemorySaver())
    def job(n):
        return {"result": outer(n).result()}

    return job


def test_updates_show_each_task_and_values_only_the_result(lg):
    modes = ["updates", "values"]
    expected = [
        ("updates", {"double": 2}),
        ("updates", {"outer": 3}),
        ("updates", {"job": {"result": 3}}),
        ("values", {"result": 3}),
    ]
    assert list(nested(lg).stream(1, THREAD, stream_mode=modes)) == expected
    assert asyncio.run(collect(nested(lg).astream(1, THREAD, stream_mode=modes))) == expected
    assert nested(lg).invoke(1, THREAD, version="v2").value == {"result": 3}


def test_a_tasks_update_is_streamed_while_the_entrypoint_runs(lg):
    read, doubling = threading.Event(), lg.task(double)
    job = lg.entrypoint()(lambda n: [doubling(n).result(), read.wait(PATIENCE)])
    stream = job.stream(1)
    assert next(stream) == {"double": 2}
    read.set()
    assert list(stream) == [{"<lambda>": [2, True]}]


def test_the_debug_stream_has_every_task_and_checkpoint(lg):
    events = [
        (e["type"], e["step"], *(e["payload"].get(k) for k in ("name", "input", "result", "next")))
        for e in nested(lg).stream(1, THREAD, stream_mode="debug")
    ]
    assert events == [
        ("checkpoint", -1, None, None, None, ["job"]),
        ("task", 0, "job", 1, None, None),
        ("task", 0, "outer", ((1,), {}), None, None),
        ("task", 0, "double", ((1,), {}), None, None),
        ("task_result", 0, "double", None, {"__return__": 2}, None),
        ("task_result", 0, "outer", None, {"__return__": 3}, None),
        ("task_result", 0, "job", None, {"__end__": {"result": 3}}, None),
        ("checkpoint", 0, None, None, None, []),
    ]


def test_messages_come_from_the_models_in_tasks_and_from_results(lg):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    chat = lg.task(lambda: GenericFakeChatModel(messages=iter(["a b"])).invoke("hi"), name="chat")
    canned = lg.task(lambda: AIMessage("c"), name="canned")

    @lg.entrypoint()
    def job(x):
        return [chat().result(), canned().result(), AIMessage("d")]

    chunks = job.stream(0, stream_mode="messages")
    assert [(message.content, about["langgraph_node"]) for message, about in chunks] == [
        ("a", "chat"),
        (" ", "chat"),
        ("b", "chat"),
        ("c", "canned"),
        ("d", "job"),
    ]


def test_a_task_is_traced_inside_its_caller(lg):
    events = asyncio.run(collect(nested(lg).astream_events(1, THREAD)))
    assert [
        (event["name"], event["data"]["input"], len(event["parent_ids"]))
        for event in events
        if event["event"] == "on_chain_start"
    ] == [("LangGraph", 1, 0), ("job", 1, 1), ("outer", {"n": 1}, 2), ("double", {"n": 1}, 3)]


def test_a_run_makes_two_checkpoints(lg):
    job = nested(lg)
    job.invoke(1, THREAD)
    job.invoke(2, THREAD)
    assert outline(job) == [
        (-1, "input", ("job",)),
        (0, "loop", ()),
        (1, "input", ("job",)),
        (2, "loop", ()),
    ]
    assert [[task.result for task in s.tasks] for s in history(job)] == [
        [{"result": 3}],
        [],
        [{"result": 5}],
        [],
    ]
    assert job.invoke(None, THREAD) == {"result": 5}


def test_the_picture_has_one_node(lg):
    job = nested(lg)
    assert list(job.nodes) == ["job"]
    assert {(edge.source, edge.target) for edge in job.get_graph().edges} == {
        ("__start__", "job"),
        ("job", "__end__"),
    }


# Policies


def flaky(runs, label, failures):
    def function(x):
        runs.append(label)
        if runs.count(label) <= failures:
            raise ConnectionError(label)
        return label

    return function


def test_a_task_is_retried_alone(lg):
    runs = []
    fetch = lg.task(retry_policy=quickly(lg))(flaky(runs, "fetch", 2))
    job = lg.entrypoint()(lambda x: runs.append("job") or fetch(x).result())
    assert (job.invoke(0), runs) == ("fetch", ["job", "fetch", "fetch", "fetch"])


def test_an_entrypoints_retry_policy_is_its_tasks_default(lg):
    runs = []
    fetch = lg.task(flaky(runs, "fetch", 1))
    job = lg.entrypoint(retry_policy=quickly(lg))(lambda x: runs.append("job") or fetch(x).result())
    assert (job.invoke(0), runs) == ("fetch", ["job", "fetch", "fetch"])


def test_a_retried_entrypoint_runs_its_tasks_again(lg):
    runs = []
    count, check = lg.task(lambda: runs.append("count") or len(runs)), flaky(runs, "check", 1)

    @lg.entrypoint(lg.InMemorySaver(), retry_policy=quickly(lg))
    def job(x):
        return count().result(), check(x)

    assert job.invoke(0, THREAD) == (3, "check")


def test_a_cached_task_runs_once_for_each_key_until_cleared(lg):
    runs, cache = [], lg.InMemoryCache()

    @lg.task(cache_policy=lg.CachePolicy(key_func=lambda word, *, note: word))
    def shout(word, *, note):
        runs.append(note)
        return word.upper()

    @lg.entrypoint(cache=cache)
    def job(words):
        return [shout(word, note=i).result() for i, word in enumerate(words)]

    assert job.invoke("a") == ["A"]  # LangGraph fills its cache in the background of a run.
    assert list(job.stream("ab")) == [
        {"shout": "A", "__metadata__": {"cached": True}},
        {"shout": "B"},
        {"job": ["A", "B"]},
    ]
    assert (job.invoke("ba"), runs) == (["B", "A"], [0, 1])
    shout.clear_cache(cache)
    assert (job.invoke("b"), runs) == (["B"], [0, 1, 0])
    asyncio.run(shout.aclear_cache(cache))
    assert (job.invoke("b"), runs) == (["B"], [0, 1, 0, 0])


def test_a_cached_entrypoint_keeps_both_halves_of_final_and_caches_its_tasks(lg):
    runs = []
    constant = lg.task(lambda: runs.append("task"))

    @lg.entrypoint(lg.InMemorySaver(), cache=lg.InMemoryCache(), cache_policy=lg.CachePolicy())
    def job(n, previous):
        runs.append(n)
        constant().result()
        return lg.entrypoint.final(value=[n, previous], save=-n)

    assert [job.invoke(n, THREAD) for n in (1, 2, 1, 3)] == [[1, None], [2, -1], [1, None], [3, -1]]
    assert runs == [1, "task", 2, 3]


def test_a_task_that_times_out_can_be_retried(lg):
    waits = [PATIENCE, 0]

    @lg.task(timeout=0.05, retry_policy=quickly(lg, retry_on=lg.NodeTimeoutError))
    async def fetch():
        await asyncio.sleep(waits.pop(0))
        return "fetched"

    @lg.entrypoint()
    async def job(x):
        return await fetch()

    assert (asyncio.run(job.ainvoke(0)), waits) == ("fetched", [])


def test_an_entrypoint_that_times_out_takes_its_tasks_with_it(lg):
    ended = []

    @lg.task
    async def endless():
        await asyncio.sleep(PATIENCE)
        ended.append("slept")

    @lg.entrypoint(timeout=0.05)
    async def job(x):
        await endless()

    with pytest.raises(lg.NodeTimeoutError, match="job"):
        asyncio.run(job.ainvoke(0))
    assert ended == []
