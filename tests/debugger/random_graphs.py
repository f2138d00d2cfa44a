"""Walk through a random graph with the debugger, and compare the end with that of `invoke`.

The graphs are those of the differential test. Their nodes and routers also read the context, the
config and the store. Last, it forks at a model call and gives that the same reply, which must
change nothing either.

python -m tests.debugger.random_graphs 2000
"""

import argparse
import asyncio
import logging
import random
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from lgkit.debugger import Debugger
from tests.compat.differential import cases
from tests.compat.differential.build import Outage, World, build
from tests.compat.differential.simplify import simplify
from tests.compat.runtimes import Api

KINDS = ("lgkit", "langgraph", "mixed", "lgkit entrypoints", "langgraph entrypoints")
# With its usual few threads, LangGraph hangs once tasks that wait for tasks have filled them all.
CONFIG = {
    "configurable": {"thread_id": "t", "lean": 2},
    "recursion_limit": 12,
    "max_concurrency": 64,
}
CONTEXT = {"lean": 3}
MOST_STOPS = 40


class Surroundings(World):
    def __init__(self, case):
        super().__init__(Api("lgkit"), case.asynchronous)
        self.store = self.runtime_of(case.graph).InMemoryStore()
        self.store.put(("leans",), "one", {"lean": 5})

    def bias(self, api):
        stored = api.get_store().get(("leans",), "one").value
        given = (api.get_runtime().context, api.get_config()["configurable"], stored)
        return sum(each["lean"] for each in given)


class Unmistaken(Surroundings):
    """LangGraph may give a subgraph's old answer to its next question. The debugger asks."""

    def helpers_of(self, node, graph):
        api = Api(super().helpers_of(node, graph).package)
        ask = api.interrupt

        def interrupt(question):
            if (answer := ask(question)) != question.replace("?", "!"):
                raise NoEnd
            return answer

        api.interrupt = interrupt
        return api


def make_case(seed, kind):
    """Return a case that `invoke` brings to an end. Its script has only turns."""
    dice = random.Random(seed)
    while True:
        with suppress(NoEnd):
            invoked(case := _draw(dice, kind))
            return case


def _draw(dice, kind):
    drawn = "entrypoints" if "entrypoints" in kind else "mixed" if kind == "mixed" else "graphs"
    case = cases.make_case(dice.randrange, drawn)
    # The debugger shows the outermost graph's breakpoints as its own, and stores no pause for them.
    graph = replace(case.graph, before=(), after=())
    if kind.startswith("langgraph"):
        graph = cases.changed(graph, cases.Graph, lambda each: replace(each, langgraph=True))
    # After a breakpoint, LangGraph's `invoke` skips a remembering subgraph. The debugger runs it.
    if graph.remembers:
        graph = cases.changed(graph, cases.Graph, lambda each: replace(each, before=(), after=()))
    # How far the others get after a task has raised is a race.
    outage = graph.sequential and not case.asynchronous and dice.random() < 0.5
    script = (cases.Op("turn", outage=outage), cases.Op("turn"))
    return cases.Case(graph, script[: dice.choice([1, 2])], case.asynchronous)


def built(case, kind=Surroundings):
    world = kind(case)
    return world, build(case.graph, world, world.runtime_of(case.graph).InMemorySaver())


def answers(questions):
    by_id = {each.id: each.value.replace("?", "!") for each in questions}
    return by_id if len(by_id) > 1 else by_id[questions[0].id]


class NoEnd(Exception):
    """`invoke` does not come to an end, so there is nothing to compare."""


@lru_cache(1)
def invoked(case):
    """Return the state after each turn, and the calls of nodes."""
    world, graph = built(case, Unmistaken)
    api, states = world.runtime_of(case.graph), []

    def invoke(input):
        if case.asynchronous:
            return asyncio.run(graph.ainvoke(input, CONFIG, context=CONTEXT, durability=kept))
        return graph.invoke(input, CONFIG, context=CONTEXT, durability=kept)

    kept = "sync" if case.graph.has_joins else None
    for number, turn in enumerate(case.script):
        world.outage, input = turn.outage, {"x": number}
        for _ in range(MOST_STOPS):
            try:
                result = invoke(input)
            except Outage:
                world.outage, input = False, None
                continue
            except Exception as error:  # Such as the recursion limit, or two writes to one key.
                raise NoEnd from error
            asked = (result or {}).get("__interrupt__")
            if not asked and not graph.get_state(CONFIG).tasks:
                break
            input = api.Command(resume=answers(asked)) if asked else None
        else:
            raise NoEnd
        states.append(result if case.graph.entrypoint else graph.get_state(CONFIG).values)
    return states, world.calls


class Walk:
    """Takes random moves that should change nothing about the run."""

    def __init__(self, case, seed, folder):
        self.case, self.dice, self.file = case, random.Random(seed), folder / "walk.lgkit"
        self.world, self.graph = built(case)
        self.moves, self.restarted = [], False

    def states(self):
        for number, turn in enumerate(self.case.script):
            self.world.outage = turn.outage
            if number:
                self.dbg.send({"x": number})
            else:
                self.dbg = Debugger(self.graph, {"x": 0}, CONFIG, context=CONTEXT)
            self.began = self.dbg.at
            self.finish()
            assert len(self.dbg.branches) == 1, "A move has forked."
            yield self.dbg.state

    def finish(self):
        while self.is_inside or self.dbg.status != "done":
            assert len(self.moves) < 600, "The debugger does not come to an end."
            self.moves.append(self.choose())
            getattr(self, self.moves[-1])()

    def fork_at_a_call(self):
        """Give a model call of the last turn the reply that it had. Return the state at the end."""
        calls = self.dbg.trace().query(f"kind == 'model' and checkpoint > {self.began}")
        if len(calls):
            number = self.dice.randrange(len(calls))
            self.moves += ["fork at a call"]
            self.dbg.fork(call=calls.index[number], result=calls["output"].iloc[number].content)
            self.finish()
        return self.dbg.state

    @property
    def is_inside(self):
        return bool(self.dbg._view().breadcrumb)

    def choose(self):
        dbg = self.dbg
        if dbg.status == "failed":
            if not isinstance(dbg.error, Outage | None):  # A file keeps only the error's text.
                raise dbg.error
            self.world.outage = False
        if dbg.status == "interrupted":
            # To answer only a subgraph's share of the questions would be another run.
            is_whole = not self.is_inside or self.case.graph.sequential
            return self.dice.choice(["answer" if is_whole else "out"] * 4 + ["load", "into"])
        if dbg.status == "done":
            return self.dice.choice(["out"] * 5 + ["load"])
        moves = ["step"] * 4 + ["into"] * 4 + ["load", "run", "rewind"] + ["out"] * self.is_inside
        return self.dice.choice(moves)

    def step(self):
        self.dbg.step()

    def run(self):
        self.dbg.run()

    def into(self):
        self.dbg.step_into()

    def out(self):
        self.dbg.step_out()

    def answer(self):
        self.dbg.resume(answers(self.dbg.interrupts))

    def rewind(self):
        here = self.dbg.at
        self.dbg.back(2)
        self.dbg.goto(here)

    def load(self):
        self.restarted |= self.is_inside
        before = self.dbg.at, self.dbg.status, self.dbg.state
        self.dbg.save(self.file)
        self.dbg = None
        self.dbg = Debugger.load(self.file, self.graph)
        after = self.dbg.at, self.dbg.status, self.dbg.state
        assert after == before, f"The file differs from the debugger: {after}, not {before}."


class Mismatch(NamedTuple):
    kind: str
    case: cases.Case
    seed: int
    details: str

    def __str__(self):
        return f"{self.kind}, seed {self.seed}\n{cases.describe(self.case)}\n{self.details}"


# Reading these graphs' code for their pictures would take most of the time.
@patch("lgkit._analysis.bytecode.reader._MOST_BYTECODE", 0)
def compare(case, seed, tally=None):
    """Return a `Mismatch`, or None."""
    tally = Counter() if tally is None else tally
    try:
        states, calls = invoked(case)
    except NoEnd:  # After it was made simpler.
        return None
    with tempfile.TemporaryDirectory() as folder:
        walk = Walk(case, seed, Path(folder))

        def mismatch(kind, expected, actual):
            details = f"expected: {expected}\nactual:   {actual}\n{' '.join(walk.moves)}"
            return Mismatch(kind, case, seed, details)

        try:
            walked, made = list(walk.states()), list(walk.world.calls)
            restarted, forked = walk.restarted, walk.fork_at_a_call()
        except Exception as error:
            return mismatch(f"{type(error).__name__}: {str(error)[:30]}", "no error", repr(error))
    tally.update(["compared", *walk.moves])
    if _plain(walked) != _plain(states):
        return mismatch("state", states, walked)
    if _plain([forked]) != _plain(states[-1:]):
        return mismatch("state after the fork", states[-1], forked)
    expected, actual = (Counter((c[0], c[2]) for c in each) for each in (calls, made))
    # A file cannot keep a function that is waiting for its subgraph. It is called again.
    if (expected.keys() != actual.keys()) if restarted else (expected != actual):
        return mismatch("calls", expected - actual, actual - expected)
    return None


def _plain(states):
    """A model gives each message a new id."""
    return [{**each, "said": [m.content for m in each.get("said", ())]} for each in states]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--kind", choices=KINDS, help="by default, each in turn")
    parser.add_argument("--simplify", action="store_true", help="shrink each, which may be slow")
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    tally, shown = Counter(), set()
    for seed in range(options.seed, options.seed + options.count):
        kind = options.kind or KINDS[seed % len(KINDS)]
        if found := compare(make_case(seed, kind), seed, tally):
            tally[f"MISMATCH at seed {seed}, {kind}: {found.kind}"] += 1
            if (kind, found.kind) not in shown:
                shown.add((kind, found.kind))
                if options.simplify:
                    found = simplify(found, lambda case, seed=seed: compare(case, seed))
                print(f"=== {kind}: {found}\n", flush=True)
    print(*(f"{count:6} {name}" for name, count in sorted(tally.items())), sep="\n")
    return bool(shown)


if __name__ == "__main__":
    raise SystemExit(main())
