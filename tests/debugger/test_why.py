"""`why`: the first place where two branches part, and its cause."""

import itertools
import threading
from importlib import import_module

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import tool

from lgkit.debugger import Debugger, _why
from lgkit.debugger._span import Span
from lgkit.debugger._why import Called, Step, Task, first_difference
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from tests.debugger.conftest import runtime
from tests.debugger.graphs import END, PATIENCE, THREAD, chain, line, logs, maths, side_by_side

ASK = {"messages": [("user", "go")]}
SECRET = "hunter2-hunter2"


@pytest.fixture
def agent(rt):
    def make(script, tools=(), prompt=None, name=None):
        model = ScriptedChatModel(script)
        if rt.name == "lgkit":
            return create_react_agent(model, list(tools), prompt=prompt, name=name)
        return create_agent(model, list(tools), system_prompt=prompt, name=name)

    return make


def ran(graph, input=None, **options):
    dbg = Debugger(graph, input or {"n": 1}, **options)
    dbg.run()
    return dbg


def found(why):
    return why.cause, why.node, list(why.diff["path"])


def between(one, other, input=None):
    a, b = ran(one, input), ran(other, input)
    assert b.why("main", a).cause == a.why("main", b).cause
    return a.why("main", b)


def team(agent, prompt="Research.", coffee="5", says="{result}"):
    def search(query: str) -> str:
        """Look something up."""
        return f"{query} costs {int(coffee) if query == 'coffee' else 4}"

    script = {"{topic}": [call("search", query="{topic}"), says]}
    researcher = agent(script, [search], prompt, name="researcher")

    def delegate(topic: str) -> str:
        """Ask a researcher."""
        try:
            return researcher.invoke({"messages": [("user", topic)]})["messages"][-1].content
        except ValueError:
            return "nothing"

    both = call("delegate", topic="tea") + call("delegate", topic="coffee")
    return agent([both, "{results}"], [delegate])


@pytest.mark.parametrize(
    ("change", "cause", "path"),
    [
        ({}, None, None),
        ({"prompt": "Guess."}, "request", "messages[0].content"),
        ({"coffee": "6"}, "result", "result"),
        ({"coffee": "broken"}, "result", "error"),
        ({"says": "No idea."}, "reply", "reply.content"),
    ],
)
def test_it_descends_into_sub_agents_also_from_a_file(agent, change, cause, path, tmp_path):
    old, new = ran(team(agent), ASK), ran(team(agent, **change), ASK)
    old.save(tmp_path / "old.lgkit")
    for dbg in (old, Debugger.load(tmp_path / "old.lgkit")):
        why = dbg.why("main", new)
        assert why.cause == cause, why
        if cause:
            assert (why.node, why.diff["path"][0]) == ("tools", path)
            assert "delegate › researcher" in repr(why) and "researcher" in why._repr_html_()
            assert why.calls[0] in dbg.trace().index and why.calls[1] in new.trace().index


@pytest.mark.parametrize(("result", "cause"), [("coffee costs 5", None), ("free", "result")])
def test_a_fork_at_a_nested_call(agent, result, cause):
    dbg = ran(team(agent), ASK)
    trace = dbg.trace()
    (search,) = trace.index[(trace["output"] == "coffee costs 5") & (trace["name"] == "search")]
    dbg.fork(call=search, result=result, name="new")
    dbg.run()
    assert dbg.why("main", "new").cause == cause


def test_a_long_prompt_is_shown_where_it_differs(agent):
    old, new = (
        agent("Hi.", prompt="Lorem ipsum. " * 50 + end) for end in ("Be brief.", "Be kind.")
    )
    assert "Be kind." in repr(between(old, new, ASK))


def test_other_tools_are_another_request(agent):
    def search(query: str) -> str:
        """Look something up."""

    assert found(between(agent("Hi."), agent("Hi.", [search]), ASK))[::2] == ("request", ["tools"])


def test_inputs_and_edits(rt):
    dbg = ran(maths(rt))
    assert found(dbg.why("main", ran(maths(rt), {"n": 2}))) == ("input", "input", ["n"])
    for name, update, expected in [
        ("same", {"n": 2}, (None, None, [])),
        ("more", {"n": 3}, ("input", "edit", ["n"])),
    ]:
        dbg.fork(1, update, name=name)
        dbg.run()
        assert found(dbg.why("main", name)) == expected
    dbg.fork(1, {}, as_node="double", name="skip")
    assert found(dbg.why("main", "skip")) == ("input", "edit", ["next"])
    assert "further" in repr(dbg.why("main", 1)) and "further" not in repr(dbg.why("main", "same"))
    with pytest.raises(ValueError, match="'main'"):
        dbg.why("mian", "same")


def test_writes_routes_and_failures(rt):
    old, new = (side_by_side(rt, a=logs("a"), b=logs(text)) for text in "bc")
    assert found(between(old, new)) == ("state", "b", ["log[1]"])

    def routed(to):
        builder = chain(rt, a=logs("a")).add_node("b", logs("b"))
        return builder.add_conditional_edges("a", lambda state: to, ["b", END]).compile()

    assert found(between(routed("b"), routed(END))) == ("state", "a", ["next"])
    broken = line(rt, a=lambda state: 1 / 0)
    assert found(between(line(rt, a=logs("a")), broken)) == ("state", "a", ["error"])
    assert repr(between(broken, broken)) == "main and other agree."


@pytest.mark.parametrize("inner", [None, "lgkit", "langgraph"])
def test_answers(rt, inner, tmp_path):
    model, asking = ScriptedChatModel("Hi."), runtime(inner) if inner else rt

    def ask(state):
        model.invoke("Hello.")
        return {"log": [bool(asking.interrupt("Sure?"))]}

    graph = line(rt, ask=line(asking, deep=ask) if inner else ask)
    dbg = ran(graph)
    dbg.resume(1)
    for answer in (1, 2):
        dbg.goto(0)
        dbg.resume(answer)
    dbg.save(tmp_path / "run.lgkit")
    for each in (dbg, Debugger.load(tmp_path / "run.lgkit")):
        assert each.why("main", "fork-1").cause is None
        assert found(each.why("main", "fork-2")) == ("input", "ask", ["answer[0]"])
        assert each.why("main", ran(graph)).cause is None


@pytest.mark.parametrize("decide", [lambda d: d.reject(), lambda d: d.approve(amount=5)])
def test_ids_that_are_quoted_do_not_count(decide):
    def refund(amount: int) -> str:
        """Pay money back."""
        return "paid"

    def decided(decide):
        model = ScriptedChatModel([call("refund", amount=80), "Done."])
        guard = HumanInTheLoopMiddleware({"refund": True})
        dbg = ran(create_agent(model, [refund], middleware=[guard]), ASK)
        decide(dbg)
        dbg.run()
        return dbg

    one = decided(decide)
    assert one.why("main", decided(decide)).cause is None
    assert one.why("main", decided(lambda d: d.approve())).cause == "input"


def test_parallel_calls_match_in_any_order(rt):
    def graph(order, odd=None):
        @tool
        def square(n: int) -> int:
            """Square a number."""
            return -1 if n == odd else n * n

        def node(state):
            with ContextThreadPoolExecutor() as pool:
                return {"n": sum(pool.map(square.invoke, [{"n": n} for n in order]))}

        return line(rt, node=node)

    assert between(graph([1, 2, 3]), graph([3, 1, 2])).cause is None
    why = between(graph([1, 2, 3]), graph([3, 1, 2], odd=2))
    assert (why.cause, why.diff.values.tolist()) == ("result", [["result", 4, -1]])
    assert found(between(graph([1, 2, 3]), graph([3, 1, 4]))) == ("request", "node", ["args.n"])
    assert found(between(graph([1, 1]), graph([1]))) == ("request", "node", ["square"])


def test_many_calls_are_not_compared_each_with_each(monkeypatch):
    def run(numbers):
        calls = [Called(Span("tool", "square", {"n": n}, status="done")) for n in numbers]
        return [Step("input", 0, {}, ["a"]), Step("step", 1, {}, [], [Task("a", calls)])]

    compared = []
    monkeypatch.setattr(_why, "same", lambda a, b, **_: compared.append(a) or a == b)
    assert first_difference(run(range(300)), run(reversed(range(300)))).cause is None
    assert len(compared) == 300


def test_equal_requests_whose_replies_changed_places(rt):
    def graph(replies):
        turns = itertools.cycle(replies)
        model = ScriptedChatModel(lambda chat: next(turns))
        return line(rt, node=lambda state: {"log": [model.invoke("?").content for _ in "12"]})

    assert between(graph("ab"), graph("ba")).cause == "reply"


def test_an_edit_inside_a_subgraph_and_async_nodes(rt):
    async def last(state):
        return {"n": 0}

    dbg = ran(line(rt, child=line(rt, a=logs("a"), last=last)))
    dbg.browse()
    dbg.edit("n", 7, at=1)
    assert found(dbg.why("main", dbg.branch)) == ("input", "edit", ["n"])
    dbg.step_out()
    assert found(dbg.why("main", dbg.branch)) == ("input", "child", ["n"])


def test_a_secret_counts_only_if_a_fork_set_it_and_is_never_shown(rt):
    one, other = (
        ran(maths(rt), context={"api_key": key, "client": threading.Lock()}) for key in "ab"
    )
    assert one.why("main", other).cause is None
    one.fork(0, context={"api_key": SECRET}, name="new")
    why = one.why("main", "new")
    assert found(why) == ("input", "edit", ["context.api_key"])
    assert SECRET not in f"{why!r}{why._repr_html_()}{why.diff}"


def test_a_thread_that_ran_without_the_debugger(rt, agent):
    def graph(reply, saver=None):
        builder = chain(rt, rt.MessagesState, child=agent(reply))
        return builder.compile(checkpointer=saver)

    app = graph("Hi.", rt.InMemorySaver())
    app.invoke(ASK, THREAD)
    stored = Debugger(app, config=THREAD)
    assert stored.why("main", ran(graph("Hi."), ASK)).cause is None
    why = stored.why("main", ran(graph("Bye."), ASK))
    assert (why.cause, "not recorded" in why.sentence) == ("state", True)


def test_the_functional_api(rt):
    func = import_module(f"{rt.name}.func")

    def flow(reply):
        model = ScriptedChatModel(reply)

        @func.task
        def ask(text):
            return model.invoke(text).content

        return func.entrypoint()(lambda text: ask(text).result(PATIENCE))

    assert between(flow("a"), flow("a"), "hi").cause is None
    assert between(flow("a"), flow("b"), "hi").cause == "reply"
    assert ran(flow("a"), "hi").why("main", ran(flow("a"), "ho")).cause == "input"


def test_an_empty_refusal_is_no_difference_and_middleware_has_its_short_name(rt):
    def run(reply):
        nodes = {"PIIMiddleware[email].after_model": lambda s: {"log": [reply]}}
        return ran(line(rt, **nodes), {"n": 0})

    why = run(AIMessage("a", additional_kwargs={"refusal": None})).why("main", run(AIMessage("b")))
    assert why.diff["path"].tolist() == ["log[0].content"]
    assert "part at PII[email] (#1)" in why.sentence
