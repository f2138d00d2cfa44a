"""Random trees of tasks that ask and fail: each leaf works once, and gets its own answer."""

import asyncio
import itertools
import random
from collections import Counter

import pytest

from lgkit.checkpoint.sqlite import SqliteSaver
from tests.compat.runtimes import THREAD

LEAVES = ["work", "work", "ask", "fail"]
BRANCHES = ["in turn", "at once", "entrypoint"]


def tree(rng, numbers, depth=3):
    if depth == 0 or (depth < 3 and rng.random() < 0.3):
        return [rng.choice(LEAVES), next(numbers)]
    return [rng.choice(BRANCHES), [tree(rng, numbers, depth - 1) for _ in range(rng.randint(1, 3))]]


def expected(plan):
    kind, content = plan
    return [*map(expected, content)] if kind in BRANCHES else content


def workflow(lg, saver, done, *, asynchronous):
    failed = set()

    def leaf(kind, number):
        if kind == "fail" and number not in failed:
            failed.add(number)
            raise ConnectionError(number)
        result = -lg.interrupt(number) if kind == "ask" else number
        done[number] += 1
        return result

    def plain(plan):
        kind, content = plan
        if kind == "entrypoint":
            return inner.invoke(["in turn", content])
        if kind == "in turn":
            return [step(each).result() for each in content]
        return [f.result() for f in [*map(step, content)]] if kind == "at once" else leaf(*plan)

    async def coroutine(plan):
        kind, content = plan
        if kind == "entrypoint":
            return await inner.ainvoke(["in turn", content])
        if kind == "in turn":
            return [await step(each) for each in content]
        return await asyncio.gather(*map(step, content)) if kind == "at once" else leaf(*plan)

    function = coroutine if asynchronous else plain
    step, inner = lg.task(function), lg.entrypoint()(function)
    return lg.entrypoint(saver)(function)


def run_to_the_end(lg, saver, seed, durability=None):
    plan, done, asynchronous = tree(random.Random(seed), itertools.count(1)), Counter(), seed % 2
    job, input = workflow(lg, saver, done, asynchronous=asynchronous), plan
    call = (lambda *a, **k: asyncio.run(job.ainvoke(*a, **k))) if asynchronous else job.invoke
    for _ in range(100):
        try:
            result = call(input, THREAD, durability=durability)
        except ConnectionError:
            input = None
            continue
        if isinstance(result, list):
            break
        input = lg.Command(resume={q.id: -q.value for q in result["__interrupt__"]})
    assert result == expected(plan)
    return done


@pytest.mark.parametrize("seed", [*range(24), 155, 295, 439, 477])
def test_every_leaf_finishes_once(kit, tmp_path, seed):
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as database:
        saver = database if seed % 3 == 0 else kit.InMemorySaver()
        done = run_to_the_end(kit, saver, seed, "exit" if seed % 5 == 0 else "sync")
    assert set(done.values()) == {1}
