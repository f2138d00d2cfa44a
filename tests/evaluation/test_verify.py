"""`verify` passes a graph that does what the saved run did, and calls nothing on the way."""

import asyncio
import subprocess
import sys
import time
from dataclasses import make_dataclass
from datetime import datetime
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langgraph.prebuilt import InjectedState
from pydantic import BaseModel, Field, create_model

import lgkit
from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from tests.debugger import saved_with_replies
from tests.debugger.conftest import runtime
from tests.debugger.graphs import START, THREAD, Sum, asks, chain, line, logs, maths, side_by_side
from tests.debugger.teams import ASK, REFUNDER, answer, finished, ids, refunds, team
from tests.models.openai_server import OpenAIServer

FIXTURES = Path(saved_with_replies.__file__).parent


@pytest.fixture
def kept(tmp_path):
    def keep(dbg):
        dbg.save(tmp_path / "gold.lgkit")
        return tmp_path / "gold.lgkit"

    return keep


def departure(saved, graph, **options):
    with pytest.raises(AssertionError) as caught:
        lgkit.verify(saved, graph, **options)
    return caught.value


def never(chat):
    raise RuntimeError("the model was called")


def counting():
    """Return a model whose every reply is new, and the replies that it has given."""
    given, numbers = [], count()
    return ScriptedChatModel(lambda chat: given.append(r := f"r{next(numbers)}") or r), given


def says(model, prompt):
    return lambda state: {"log": [model.invoke(prompt).content]}


@pytest.fixture(params=["lgkit", "langchain"])
def prompted(request):
    def make(script, tools, prompt, name=None):
        if request.param == "lgkit":
            return create_react_agent(ScriptedChatModel(script), tools, prompt=prompt, name=name)
        return create_agent(ScriptedChatModel(script), tools, system_prompt=prompt, name=name)

    return make


# Calls


@pytest.mark.parametrize("is_async", [False, True])
def test_it_calls_nothing_and_stops_at_the_first_departure(prompted, kept, is_async):
    refund, paid = refunds(is_async)
    saved, clock = kept(finished(prompted(REFUNDER, [refund], "09:00. Be brief."))), [r"\d\d:\d\d"]
    lgkit.verify(saved, prompted(never, [refund], "17:30. Be brief."), ignore=clock)
    error = departure(saved, prompted(never, [refund], "17:30. Be kind."), ignore=clock)
    assert (error.why.cause, error.branch, paid) == ("request", "main", [80])
    assert error.why.diff.values.tolist() == [
        ["messages[0].content", "<ignored>. Be brief.", "<ignored>. Be kind."]
    ]
    assert (error.debug().at, error.debug().status) == (0, "failed")


def test_a_tool_that_ran_an_agent_is_entered_and_its_failure_is_caught_again(agent, kept):
    graph, acted = team(agent)
    saved = kept(finished(graph))
    acted.clear()
    lgkit.verify(saved, graph)
    assert acted == {"delegate tea": 1, "delegate coffee": 1}


def test_a_change_inside_a_nested_agent_is_seen(prompted):
    def boss(prompt):
        clerk = prompted("Yes.", [], prompt, "clerk")
        delegate = tool("delegate", description="Asks.")(lambda: answer(clerk.invoke(ASK)))
        return prompted([call("delegate"), "{result}"], [delegate], "Lead.")

    said = str(departure(finished(boss("Research.")), boss("Guess.")))
    assert "tools › delegate › clerk › " in said and '"Research."  "Guess."' in said


def test_equal_requests_side_by_side_get_their_own_replies_in_any_order(rt, kept):
    model, given = counting()

    def build(order):
        def ask(n):
            time.sleep(order[n] / 30)
            return {"log": [f"{n} {model.invoke('Hi').content}"]}

        builder = rt.StateGraph(Sum).add_node("ask", ask)
        return builder.add_conditional_edges(START, lambda s: [rt.Send("ask", n) for n in range(3)])

    lgkit.verify(kept(finished(build([0, 1, 2]), {"n": 0})), build([2, 1, 0]))
    assert len(given) == 3


@pytest.mark.parametrize(("times", "said"), [(1, "no longer called"), (3, "no such call left")])
def test_a_call_more_or_less_departs_though_the_state_is_the_same(rt, times, said):
    refund, paid = refunds()
    pay = tool(refund)

    def build(times):
        return line(rt, pay=lambda s: [pay.invoke({"amount": 5}) for _ in range(times)] and {})

    error = departure(finished(build(2), {"n": 0}), build(times))
    assert (error.why.cause, error.why.node, paid) == ("request", "pay", [5, 5])
    assert said in str(error)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_program_that_catches_everything_and_retries_reaches_no_model(rt, is_async):
    model, given = counting()

    def build(prompt):
        def persist(state):
            while True:
                try:
                    return {"log": [model.invoke(prompt).content]}
                except Exception:
                    continue

        async def later(state):
            while True:
                try:
                    return {"log": [(await model.ainvoke(prompt)).content]}
                except Exception:
                    continue

        return line(rt, ask=later if is_async else persist)

    error = departure(finished(build("Hi"), {"n": 0}), build("你好"))
    assert (error.why.cause, given) == ("request", ["r0"])


def test_a_departure_that_the_program_hides_still_counts(rt):
    model, given = counting()

    def quiet(state):
        try:
            model.invoke("Hi")
        except Exception:
            return {}

    error = departure(finished(line(rt, a=lambda s: {}), {"n": 0}), line(rt, a=quiet))
    assert (error.why.cause, given) == ("request", [])


def test_a_result_that_answers_another_call_departs(rt, kept):
    def build(order):
        def run(state):
            calls = state["messages"][-1].tool_calls[::order]
            return {
                "messages": [
                    ToolMessage(text, tool_call_id=each["id"])
                    for text, each in zip("xy", calls, strict=True)
                ]
            }

        model = ScriptedChatModel([call("refund", amount=1) + call("refund", amount=2)])
        model = model.bind_tools([refunds()[0]])
        return chain(
            rt, rt.MessagesState, ask=lambda s: {"messages": [model.invoke(s["messages"])]}, run=run
        ).compile()

    saved = kept(finished(build(1)))
    lgkit.verify(saved, build(1))
    assert departure(saved, build(-1)).why.changes[0].path == "messages[2].tool_call_id"


def test_an_artifact_is_part_of_the_state_and_of_no_request(agent, kept):
    from pandas import DataFrame

    @tool(response_format="content_and_artifact")
    def query():
        """Queries."""
        return "2 rows", DataFrame({"n": [1, 2]})

    graph = agent([call("query"), call("query"), "{result}"], [query])
    lgkit.verify(kept(finished(graph)), graph)


@pytest.mark.parametrize("words", [1, 2])
def test_a_stream_that_the_node_leaves_gives_the_part_that_was_read(rt, kept, words):
    model = ScriptedChatModel("one two three four")

    def read(state):
        text = ""
        for part in model.stream("Count."):
            if len((text := text + part.content).split()) >= words:
                break
        return {"log": text.split()}

    dbg = finished(graph := line(rt, read=read), {"n": 0})
    assert dbg.trace()["output"].iloc[0].content.split() == ["one", "two"][:words]
    lgkit.verify(kept(dbg), graph)


def test_another_description_in_a_reply_schema_departs(rt, kept):
    def build(model, description):
        schema = create_model("Verdict", ok=(bool, Field(description=description)))
        judge = model.with_structured_output(schema, method="json_schema")
        return line(rt, judge=lambda s: {"log": [judge.invoke("Ok?").ok]})

    with OpenAIServer('{"ok": true}') as server:
        model = server.model()
        saved = kept(finished(build(model, "Is it kind?"), {"n": 0}))
    lgkit.verify(saved, build(model, "Is it kind?"))
    assert departure(saved, build(model, "Is it rude?")).why.changes[0].after == "Is it rude?"


@pytest.mark.parametrize("kind", [dict, make_dataclass("Shop", ["city", "api_key"])])
def test_a_dict_as_context_adds_its_fields_to_the_saved_ones(rt, kept, kind):
    def node(state, runtime):
        context = runtime.context if kind is dict else vars(runtime.context)
        return {"log": [context["city"], len(context["api_key"])]}

    graph = line(rt, node=node)
    saved = kept(finished(graph, {"n": 0}, context=kind(city="杭州", api_key="a" * 12)))
    lgkit.verify(saved, graph, context={"api_key": "b" * 12})
    with pytest.warns(UserWarning, match="context.api_key"):
        Debugger.load(saved, graph, context={"city": "上海"})


class Verdict(BaseModel):
    ok: bool


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_structured_output_and_a_refusal_need_no_server(rt, kept, is_async):
    import openai

    def build(model):
        async def later(state):
            return {"log": ["".join([part.content async for part in model.astream("Hi")])]}

        def stream(state):
            return {"log": ["".join(part.content for part in model.stream("Hi"))]}

        def judge(state):
            found = model.with_structured_output(Verdict, include_raw=True).invoke("Ok?")
            return {"log": [found["parsed"].ok, found["raw"]]}

        def refused(state):
            try:
                model.invoke("Again")
            except openai.RateLimitError as error:
                return {"log": [error.status_code, error.response.status_code, repr(error)]}

        return line(rt, stream=later if is_async else stream, judge=judge, refused=refused)

    with OpenAIServer("one two", '{"ok": true}', 429) as server:
        saved = kept(finished(build(server.model()), {"n": 0}))
        lgkit.verify(saved, build(server.model(api_key="other")))
        error = departure(saved, build(server.model(temperature=0.5)))
        assert (error.why.diff["path"].tolist(), len(server.requests)) == (
            ["settings.temperature"],
            3,
        )


def test_a_timeout_comes_again(rt):
    made = []

    @tool
    async def slow() -> str:
        """Hangs."""
        made.append(1)
        await asyncio.sleep(30)

    async def wait(state):
        try:
            await asyncio.wait_for(slow.ainvoke({}), 0.05)
        except TimeoutError:
            return {"log": ["late"]}

    lgkit.verify(finished(line(rt, wait=wait), {"n": 0}), line(rt, wait=wait))
    assert made == [1]


def test_a_run_that_failed_must_fail_alike_and_one_that_was_tried_again_need_not(rt, kept):
    model, given = counting()
    faults = [None, KeyError("k")]

    @tool
    def flaky() -> str:
        """Fails at first."""
        if fault := faults.pop():
            raise fault
        return "fine"

    graph = line(rt, a=lambda s: {"log": [model.invoke("Hi").content, flaky.invoke({})]})
    dbg = Debugger(graph, {"n": 0})
    assert dbg.run().status == "failed"
    lgkit.verify(kept(dbg), graph)
    hiding = flaky.with_fallbacks([RunnableLambda(lambda _: "")])
    hides = line(rt, a=lambda s: {"log": [model.invoke("Hi").content, hiding.invoke({})]})
    assert "KeyError" in str(departure(kept(dbg), hides))
    dbg.run()
    lgkit.verify(kept(dbg), graph)
    assert (dbg.state["log"], given) == (["r1", "fine"], ["r0", "r1"])


def test_stubs_reused_calls_and_results_given_by_forks_are_replayed(agent, kept):
    refund, paid = refunds()
    graph = agent(REFUNDER, [refund])
    dbg = finished(graph, tools={"refund": lambda amount: "pretended"}, reuse_calls=True)
    for kind, result in ("tool", "given"), ("model", "No."), ("tool", OSError(2, "gone")):
        dbg.goto("main")
        dbg.fork(call=ids(dbg, kind=kind)[0], result=result)
        dbg.run()
    dbg.fork(0)
    dbg.run()
    dbg.fork(call=ids(dbg, kind="tool")[0], result="never run")
    lgkit.verify(kept(dbg), agent(never, [refund]))
    assert (len(dbg.branches), paid) == (6, [])


def test_a_tools_command_names_messages_by_todays_ids(agent, kept):
    def forget(state: Annotated[dict, InjectedState]):
        """Drops the first message."""
        first, asked = state["messages"]
        told = ToolMessage("forgot", tool_call_id=asked.tool_calls[0]["id"])
        return lgkit.Command(update={"messages": [RemoveMessage(first.id), told]})

    graph = agent(lambda chat: "Done." if chat.results else call("forget"), [forget])
    dbg = finished(graph)
    assert len(dbg.state["messages"]) == 3
    lgkit.verify(kept(dbg), graph)


# What was given


def test_turns_edits_and_forks_of_the_config_are_followed_on_every_branch(rt, kept):
    model, given = counting()

    def build(wrong=None):
        def ask(state, config: RunnableConfig):
            seen = state["n"], config["configurable"]["user"]
            return {"log": [model.invoke("?" if seen == wrong else str(seen)).content]}

        builder = chain(rt, first=logs("first")).add_node(ask)
        return builder.add_conditional_edges("first", lambda s: "ask" if s["n"] else "__end__")

    dbg = finished(build(), {"n": 1}, config={"configurable": {"user": "安"}})
    moves = {
        "main": lambda: dbg.send({"n": 2}),
        "编辑": lambda: dbg.fork(1, {"n": 3, "log": ["x"]}, name="编辑"),
        "user": lambda: dbg.fork(1, config={"user": "白"}, name="user"),
        "ends": lambda: dbg.edit("n", 0, at=1, name="ends"),
        "skips": lambda: dbg.fork(0, {"n": 4}, as_node="first", name="skips"),
    }
    for move in moves.values():
        move()
        dbg.run()
    saved, made = kept(dbg), len(given)
    lgkit.verify(saved, build())
    wrong = {"main": (2, "安"), "编辑": (3, "安"), "user": (1, "白"), "skips": (4, "安")}
    assert [departure(saved, build(each)).branch for each in wrong.values()] == [*wrong]
    lgkit.verify(saved, build(wrong["user"]), branch="编辑")
    assert departure(saved, build(), config={"configurable": {"user": "丙"}}).branch == "main"
    assert len(given) == made


class Who(TypedDict):
    user: str
    api_key: str


def test_a_context_is_kept_without_its_key(rt, tmp_path):
    def build(field):
        def read(state, runtime):
            return {"log": [len(runtime.context[field])]}

        return rt.StateGraph(Sum, context_schema=Who).add_node(read).add_edge(START, "read")

    context, path = {"user": "12345678", "api_key": "sk-12345"}, tmp_path / "gold.lgkit"
    dbg = finished(build("user"), {"n": 0}, context=context)
    dbg.fork(0, context={"user": "b"})
    dbg.run()
    dbg.save(path)
    lgkit.verify(path, build("user"))
    assert "context.api_key" in departure(path, build("api_key")).__notes__[0]
    lgkit.verify(path, build("api_key"), context=context, branch="main")


def test_answers_go_to_their_own_questions(rt, kept):
    model, _ = counting()

    def build(questions=("ok?", "b?", "c?")):
        def b(state):
            return {"log": [model.invoke("Hi").content, rt.interrupt("ok?")]}

        inner = line(rt, deep=asks(rt, "ok?"))
        return side_by_side(rt, a=asks(rt, *questions), b=b, inner=inner)

    dbg = Debugger(build(), {"n": 0})
    dbg.run()
    for number in range(5):
        dbg.resume({dbg.interrupts[0].id: number})
        lgkit.verify(kept(dbg), build())
    assert dbg.status == "done"
    for old, questions in {"b?": ("ok?", "d?", "c?"), "c?": ("ok?", "b?", "d?")}.items():
        changes = departure(kept(dbg), build(questions)).why.diff
        assert changes.values.tolist() == [["question", old, "d?"]]


def test_a_subgraph_that_asks_and_then_hands_over_gets_its_answer(rt, kept):
    def leave(state):
        return rt.Command(graph=rt.Command.PARENT, update={"log": [rt.interrupt("ok?")]})

    graph = line(rt, inner=line(rt, leave=leave))
    dbg = Debugger(graph, {"n": 0})
    dbg.run()
    assert dbg.resume("yes").status == "done"
    lgkit.verify(kept(dbg), graph)


def test_a_payment_that_moves_before_its_question_departs(rt):
    refund, paid = refunds()
    pay = lambda: tool(refund).invoke({"amount": 5})  # noqa: E731
    safe = line(rt, a=lambda s: {"log": sorted([rt.interrupt("ok?"), pay()])})
    dbg = Debugger(safe, {"n": 0})
    dbg.run()
    dbg.resume("yes")
    lgkit.verify(dbg, safe)
    departure(dbg, line(rt, a=lambda s: {"log": sorted([pay(), rt.interrupt("ok?")])}))
    unasked = departure(dbg, line(rt, a=lambda s: {"log": [pay(), "yes"]}))
    assert ("no longer asked" in str(unasked), paid) == (True, [5])


def test_a_tool_that_asked_asks_again_and_does_not_run(agent, kept):
    ran = []

    def refund(amount: int) -> str:
        """Asks first."""
        ran.append(amount)
        return f"{lgkit.interrupt(f'Pay {amount}?')} {amount}"

    graph = agent([call("refund", amount=1) + call("refund", amount=2), "{results}"], [refund])
    dbg = Debugger(graph, ASK)
    dbg.run()
    lgkit.verify(kept(dbg), graph)
    for word in ("yes", "no"):
        dbg.goto(1)
        dbg.resume({each.id: f"{word} {each.value}" for each in dbg.interrupts})
        assert dbg.run().status == "done"
    ran.clear()
    lgkit.verify(kept(dbg), graph)
    assert ran == []


def test_each_decision_about_a_call_is_given_again(kept):
    refund, paid = refunds()

    def build(guarded=True):
        guards = [HumanInTheLoopMiddleware({"refund": guarded})]
        return create_agent(ScriptedChatModel(REFUNDER), [refund], middleware=guards)

    dbg = Debugger(build(), ASK)
    at = dbg.run() and dbg.at
    for decide in (dbg.approve, lambda: dbg.approve(amount=8), lambda: dbg.reject("不行")):
        dbg.goto(at)
        decide()
        dbg.run()
    lgkit.verify(kept(dbg), build())
    assert "at HumanInTheLoop (#2): a question is no" in str(departure(kept(dbg), build(False)))
    assert paid == [80, 8]


def test_forks_inside_two_sub_agents_are_made_again(agent, kept):
    graph, acted = team(agent)
    dbg = finished(graph)
    dbg.fork(call=ids(dbg, name="search", status="failed")[0], result="coffee costs 5")
    dbg.run()
    dbg.goto("main")
    for number, at in enumerate((0, 1)):
        dbg.browse(call=ids(dbg, kind="agent")[number])
        if at:
            dbg.edit("messages[1].tool_calls[0].args.query", "tea", at=1)
        else:
            dbg.edit("messages[0].content", "tea" if "coffee" in answer(dbg) else "milk", at=0)
        dbg.step_out()
        assert dbg.run().status == "done"
    acted.clear()
    lgkit.verify(kept(dbg), graph)
    assert not any(name.startswith("search") for name in acted)


@pytest.mark.parametrize("inner", ["lgkit", "langgraph"])
def test_an_edit_two_graphs_down_is_made_again_and_what_follows_is_checked(rt, kept, inner):
    model, given = counting()

    def build(factor=lambda n: 2):
        deep = line(
            runtime(inner),
            add=lambda s: {"n": s["n"] + 1},
            times=lambda s: {"n": s["n"] * factor(s["n"])} | says(model, str(s["n"]))(s),
        )
        middle = line(rt, first=says(model, "Hi"), deep=deep)
        return line(rt, call=lambda s: says(model, "Before")(s) and middle.invoke(s))

    dbg = finished(build(), {"n": 1})
    dbg.browse(call=ids(dbg, kind="agent")[1])
    dbg.fork(1, {"n": 50})
    dbg.fork(update={"n": 100})
    dbg.step_out()
    dbg.step_out()
    assert dbg.run().status == "done" and dbg.state["n"] == 200
    saved, made = kept(dbg), len(given)
    lgkit.verify(saved, build())
    error = departure(saved, build(lambda n: 3 if n == 100 else 2))
    assert (error.branch, error.why.diff.values.tolist()) == (dbg.branch, [["n", 200, 300]])
    assert len(given) == made


def test_an_entrypoint_with_tasks_and_a_question(rt, kept):
    func, (model, given) = import_module(f"{rt.name}.func"), counting()

    def build(prompt="About"):
        @func.task
        def write(topic):
            return model.invoke(f"{prompt} {topic}").content

        @func.entrypoint(checkpointer=rt.InMemorySaver())
        def essay(topics):
            drafts = [each.result() for each in [write(topic) for topic in topics]]
            return [*drafts, rt.interrupt("ok?")]

        return essay

    dbg = Debugger(build(), ["tea", "milk"])
    for move in (lambda: None, lambda: dbg.fork(0, ["water"]), lambda: dbg.send(["rice"])):
        move()
        dbg.run()
        dbg.resume("yes")
    lgkit.verify(kept(dbg), build())
    assert (departure(kept(dbg), build("On")).why.cause, len(given)) == ("request", 4)


@pytest.mark.recent
def test_a_deep_agent_writes_its_files_and_runs_its_sub_agent(kept, tmp_path):
    from deepagents import create_deep_agent
    from deepagents.backends import FilesystemBackend

    refund, paid = refunds()

    def build(prompt="Pay.", backend=None):
        clerk = {"name": "clerk", "description": "Pays.", "system_prompt": prompt}
        clerk |= {"model": ScriptedChatModel(REFUNDER), "tools": [refund]}
        script = [
            call("write_file", file_path="/plan.md", content="计划"),
            call("task", description="refund 80", subagent_type="clerk"),
            "{result}",
        ]
        return create_deep_agent(ScriptedChatModel(script), subagents=[clerk], backend=backend)

    dbg = finished(build())
    assert "/plan.md" in dbg.state["files"]
    lgkit.verify(kept(dbg), build())
    assert "task › clerk" in str(departure(kept(dbg), build("Refuse.")))
    on_disk = build(backend=FilesystemBackend(root_dir=tmp_path, virtual_mode=True))
    saved = kept(finished(on_disk))
    (tmp_path / "plan.md").unlink()
    lgkit.verify(saved, on_disk)
    assert (paid, (tmp_path / "plan.md").exists()) == ([80, 80], False)


# What is left alone, and what is refused


def test_nothing_is_written_and_the_store_is_answered_from_the_record(rt, tmp_path):
    new_store = import_module(f"{rt.name}.store.memory").InMemoryStore

    def build(store, saver, step=1):
        def visit(state, runtime):
            seen = runtime.store.get(("users",), "安")
            runtime.store.put(("users",), "安", {"n": seen.value["n"] + step})
            return {"log": [[each.key, each.value] for each in runtime.store.search(("users",))]}

        return chain(rt, visit=visit).compile(store=store, checkpointer=saver)

    store, saver, path = new_store(), rt.InMemorySaver(), tmp_path / "gold.lgkit"
    store.put(("users",), "安", {"n": 0})
    finished(graph := build(store, saver), {"n": 0}, config=THREAD).save(path)
    before = path.read_bytes(), len([*saver.list(None)])
    lgkit.verify(path, graph)
    lgkit.verify(path, build(new_store(), None))
    error = departure(path, build(store, saver, 2))
    assert error.why.diff.values.tolist() == [["args.value.n", 1, 2]]
    assert (path.read_bytes(), len([*saver.list(None)])) == before
    assert store.get(("users",), "安").value == {"n": 1}


def test_ignore_works_in_arguments_and_in_the_state(rt, kept):
    noted = tool("note", description="Notes.")(lambda text: "noted")

    def build(n):
        def stamp(state):
            log = [f"run-{n}", datetime(2020, 1, n), 1e9 + n, noted.invoke({"text": f"run-{n}"})]
            return {"log": log}

        return line(rt, stamp=stamp)

    saved, ignore = kept(finished(build(1), {"n": 0})), [r"run-\d", r"2020-\S+", r"\d{10}\.\d+"]
    lgkit.verify(saved, build(2), ignore=ignore)
    for left_out in ignore:
        departure(saved, build(2), ignore=set(ignore) - {left_out})


def test_what_cannot_be_checked_is_refused(rt):
    graph = maths(rt, saver=rt.InMemorySaver())
    graph.invoke({"n": 1}, THREAD)
    dbg, text = finished(maths(rt), {"n": 1}), FakeListLLM(responses=["a"])
    texting = line(rt, a=lambda s: {"log": [text.invoke("Hi")]})
    for said, saved, options in [
        ("without the debugger", Debugger(graph, None, THREAD), {}),
        ("without the debugger", graph.checkpointer, {}),
        ("No step was taken", Debugger(maths(rt), {"n": 1}), {}),
        ("no branch 'mian'.*'main'", dbg, {"branch": "mian"}),
        ("not a regular expression", dbg, {"ignore": ["("]}),
        ("text model", finished(texting, {"n": 1}), {}),
    ]:
        with pytest.raises(ValueError, match=said):
            lgkit.verify(saved, graph, **options)


def test_a_file_of_the_first_release_with_calls_is_refused():
    graph = saved_with_replies.build([ScriptedChatModel(never)])
    with pytest.raises(ValueError, match="older lgkit"):
        lgkit.verify(FIXTURES / "saved-replies-v1.lgkit", graph)


def test_pytest_shows_the_departure_and_none_of_lgkits_frames(tmp_path):
    graph = create_react_agent(ScriptedChatModel("Hi"), [], prompt="Be brief.")
    finished(graph).save(tmp_path / "gold.lgkit")
    (tmp_path / "test_it.py").write_text(
        "import lgkit, lgkit.models\n"
        "def test_it():\n"
        "    model = lgkit.models.ScriptedChatModel('Hi')\n"
        "    graph = lgkit.prebuilt.create_react_agent(model, [], prompt='Be kind.')\n"
        "    lgkit.verify('gold.lgkit', graph)\n"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-o",
        f"pythonpath={Path(lgkit.__file__).parents[1]}",
    ]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout
    assert (
        "Branch 'main' departs (request) at agent" in shown and '"Be brief."  "Be kind."' in shown
    )
    assert "_verify.py" not in shown
