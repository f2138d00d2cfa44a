"""Random moves never change a checkpoint, and a branch ends as `invoke` would with its edits."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from lgkit.debugger import Debugger
from tests.debugger.graphs import END, START, THREAD, Sum

INPUT = {"n": 0}


def build(rt, broken, saver=None):
    def flaky(state):
        if broken:
            raise OSError("down")
        return {"log": [f"flaky{state['n']}"]}

    def ask(state):
        answer = rt.interrupt(state["n"])
        return rt.Command(update={"log": [f"answer{answer}"]}, goto="fan" if answer else "count")

    builder = rt.StateGraph(Sum).add_node(flaky).add_node(ask)
    builder.add_node("count", lambda s: {"n": s["n"] + 1, "log": ["count"]})
    builder.add_node("steady", lambda s: {"profile": {"seen": s["n"]}})
    builder.add_node("fan", lambda s: None).add_node("work", lambda n: {"log": [f"work{n}"]})
    builder.add_edge(START, "count").add_edge(["flaky", "steady"], "ask").add_edge("work", "count")
    builder.add_conditional_edges("count", lambda s: END if s["n"] > 2 else ["flaky", "steady"])
    builder.add_conditional_edges("fan", lambda s: [rt.Send("work", s["n"] + i) for i in (0, 1)])
    return builder.compile(checkpointer=saver)


def by_hand(rt, dbg, edits, answers):
    """Follow the cursor's line with nothing but `invoke` and `update_state` on lgkit."""
    graph = build(rt, [], rt.InMemorySaver())
    graph.invoke(INPUT, THREAD, interrupt_before="*")
    for entry in dbg._view().entry.lineage()[1:]:
        if entry.kind == "edit":
            graph.update_state(THREAD, edits[entry.number], as_node=entry.sources[0])
        elif "__interrupt__" in graph.invoke(None, THREAD, interrupt_after="*"):
            graph.invoke(rt.Command(resume=answers[entry.number]), THREAD, interrupt_after="*")
    return graph.get_state(THREAD)


def test_random_moves(rt, own):
    class Moves(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.broken, self.edits, self.answers, self.seen = [], {}, {}, {}
            self.graph = build(rt, self.broken, rt.InMemorySaver())
            self.dbg = Debugger(self.graph, INPUT, THREAD)

        @rule(n=st.integers(1, 3))
        def step(self, n):
            self.dbg.step(n)

        @rule()
        def run(self):
            self.dbg.run()

        @rule(n=st.integers(1, 3))
        def back(self, n):
            self.dbg.back(n)

        @rule(data=st.data())
        def goto(self, data):
            self.dbg.goto(data.draw(st.sampled_from([*self.seen, *self.dbg.branches])))

        @rule(n=st.none() | st.integers(0, 3), name=st.sampled_from([None, "x", "main"]))
        def fork(self, n, name):
            update = None if n is None else {"n": n, "log": ["edit"]}
            self.dbg.fork(update=update, name=name)
            if update:
                self.edits[self.dbg.at] = update

        @precondition(lambda self: self.dbg.status == "interrupted")
        @rule(answer=st.booleans())
        def resume(self, answer):
            assert self.dbg.resume(answer).nodes == ("ask",)
            self.answers[self.dbg.at] = answer

        @rule()
        def break_or_fix(self):
            self.broken[:] = [] if self.broken else [True]

        @rule()
        def reopen(self):
            again = Debugger(self.graph, None, THREAD)
            columns = ["parent", "nodes", "next"]
            assert again.history()[columns].equals(self.dbg.history()[columns])
            if rt.name != "lgkit":  # LangGraph has nowhere to keep a branch with no checkpoint.
                return
            assert again.branches == self.dbg.branches
            self.dbg = again

        @invariant()
        def no_checkpoint_changes(self):
            for entry in self.dbg._view().entries:
                stored = self.graph.get_state(self.dbg._session.root.config(entry))
                now = entry.parent, entry.nodes, sorted(stored.next), stored.values
                assert self.seen.setdefault(entry.number, now) == now
            assert self.dbg.state == self.seen[self.dbg.at][-1]

        def teardown(self):
            for name in self.dbg.branches:
                self.dbg.goto(name)
                expected = by_hand(own, self.dbg, self.edits, self.answers)
                assert self.dbg.state == expected.values
                assert sorted(self.dbg._view().entry.next) == sorted(expected.next)

    examples = 20 if rt.name == "lgkit" else 8
    run_state_machine_as_test(
        Moves, settings=settings(max_examples=examples, stateful_step_count=25)
    )
