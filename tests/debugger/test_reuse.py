"""With `reuse_calls`, the n-th equal request on a branch gets the n-th recorded reply."""

import threading
from importlib import import_module
from itertools import count
from pathlib import Path

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel
from tests.debugger import saved_with_replies
from tests.debugger.conftest import runtime
from tests.debugger.graphs import PATIENCE, START, Sum, line, side_by_side
from tests.models.openai_server import OpenAIServer


class Ideas:
    """Asks a model that never gives the same reply twice."""

    def __init__(self):
        numbers, self.paid = count(), []
        self.model = ScriptedChatModel(lambda chat: self.paid.append(1) or str(next(numbers)))

    def ask(self, times=1):
        return [int(self.model.invoke("An idea?").content) for _ in range(times)]

    def node(self, times=1):
        return lambda state: {"log": self.ask(times)}


@pytest.fixture
def ideas():
    return Ideas()


@pytest.fixture(params=["live", "loaded"])
def reopen(request, tmp_path):
    def reopened(dbg, graph):
        if request.param == "live":
            return dbg
        dbg.save(tmp_path / "run.lgkit")
        return Debugger.load(tmp_path / "run.lgkit", graph, reuse_calls=True)

    return reopened


def started(graph, n=0):
    dbg = Debugger(graph, {"n": n}, reuse_calls=True)
    dbg.run()
    return dbg


def forked(dbg, at=0, update=None):
    dbg.fork(at, update)
    dbg.run()
    return dbg.state["log"]


@pytest.mark.parametrize("is_async", [False, True])
def test_votes_differ_and_a_fork_pays_only_for_more(rt, ideas, reopen, is_async):
    async def later(state):
        asked = (ideas.model.ainvoke("An idea?") for _ in range(state["n"]))
        return {"log": [int((await each).content) for each in asked]}

    graph = line(rt, vote=later if is_async else lambda s: {"log": ideas.ask(s["n"])})
    dbg = started(graph, 3)
    assert dbg.state["log"] == [0, 1, 2]
    dbg = reopen(dbg, graph)
    assert forked(dbg, 0, {"n": 2}) == [0, 1]
    assert forked(dbg, 0, {"n": 4}) == [0, 1, 2, 3]
    assert len(ideas.paid) == 4
    assert list(dbg.calls()["reused"]) == [False] * 3 + [True] * 5 + [False]


def test_the_count_goes_on_from_step_to_step_and_turn_to_turn(rt, ideas, reopen):
    graph = line(
        rt, a=ideas.node(2), b=line(rt, inner=lambda s: ideas.ask() and None), c=ideas.node()
    )
    dbg = started(graph)
    first = dbg.state["log"]
    assert first[-1] == 3
    for at in (2, 1, 0):
        dbg = reopen(dbg, graph)
        assert forked(dbg, at) == first
    assert len(ideas.paid) == 4
    dbg.send({"n": 1})
    dbg.run()
    assert dbg.state["log"][-1] == 7


def test_a_sweep_counts_each_branch_apart(rt, ideas):
    dbg = started(line(rt, a=ideas.node(), b=ideas.node(), c=ideas.node()))
    table = dbg.sweep({"x": {"n": 1}, "y": {"n": 2}}, at=1)
    assert (list(table["log"]), len(ideas.paid)) == ([[0, 1, 2]] * 2, 3)


@pytest.mark.parametrize("nested", [False, True])
def test_parallel_tasks_get_their_own_replies_whichever_asks_first(rt, ideas, reopen, nested):
    order, turns = [0, 1, 2], [threading.Event() for _ in range(4)]

    def vote(state):
        turn = order.index(state["n"])
        assert turn == 0 or turns[turn].wait(PATIENCE)
        log = ideas.ask()
        turns[turn + 1].set()
        return {"log": log}

    child = line(rt, inner=vote)
    builder = rt.StateGraph(Sum)
    builder.add_node("vote", (lambda s: {"log": child.invoke(s)["log"]}) if nested else vote)
    builder.add_conditional_edges(START, lambda s: [rt.Send("vote", {"n": n}) for n in range(3)])
    dbg = started(builder)
    assert dbg.state["log"] == [0, 1, 2]
    order.reverse()
    for turn in turns:
        turn.clear()
    assert forked(reopen(dbg, builder)) == [0, 1, 2]
    assert len(ideas.paid) == 3


def test_a_failed_task_gets_its_replies_again_and_not_its_siblings(rt, ideas, reopen):
    broken, sibling_done = [True], threading.Event()

    def steady(state):
        log = ideas.ask()
        sibling_done.set()
        return {"log": log}

    def flaky(state):
        assert sibling_done.wait(PATIENCE)
        log = ideas.ask(2)
        assert not broken
        return {"log": log + ideas.ask()}

    graph = side_by_side(rt, a=steady, b=flaky)
    dbg = started(graph)
    assert dbg.status == "failed"
    dbg.step()
    broken.clear()
    dbg = reopen(dbg, graph)
    dbg.run()
    assert dbg.state["log"] == forked(reopen(dbg, graph)) == [0, 1, 2, 3]
    assert len(ideas.paid) == 4


@pytest.mark.parametrize("inner", [None, "lgkit", "langgraph"])
def test_a_question_keeps_the_reply_that_it_showed(rt, ideas, reopen, inner):
    home = runtime(inner) if inner else rt

    def approve(state):
        draft = ideas.ask()
        return {"log": [*draft, home.interrupt(draft), *ideas.ask()]}

    graph = line(home, before=ideas.node(), approve=approve, after=ideas.node())
    graph = line(rt, child=graph) if inner else graph
    dbg = reopen(started(graph), graph)
    asked_at = dbg.at
    for answer in ("yes", "no"):
        dbg.goto(asked_at)
        dbg.resume(answer)
        dbg.run()
        assert dbg.state["log"] == [0, 1, answer, 2, 3]
        dbg = reopen(dbg, graph)
    assert len(ideas.paid) == 4


def test_a_called_task_that_has_finished_keeps_its_reply(rt, ideas):
    think = import_module(f"{rt.name}.func").task(lambda: ideas.ask())

    def node(state):
        return {"log": [*think().result(), rt.interrupt("Go on?"), *ideas.ask(), *think().result()]}

    dbg = started(line(rt, node=node))
    dbg.resume("yes")
    assert dbg.state["log"] == [0, "yes", 1, 2]


def test_a_request_that_failed_takes_no_reply(rt):
    with OpenAIServer(500, "a", "b") as server:
        model = server.model().with_retry(wait_exponential_jitter=False)
        dbg = started(line(rt, a=lambda s: {"log": [model.invoke("Hi").content for _ in "ab"]}))
        assert dbg.state["log"] == forked(dbg) == ["a", "b"]
    assert len(server.requests) == 3


def test_a_router_that_is_asked_again_gets_the_reply_that_it_had(rt, ideas):
    heard = []

    def route(state):
        heard.extend(ideas.ask())
        return "a" if heard[-1] < 3 else "__end__"

    builder = rt.StateGraph(Sum).add_node("a", lambda s: {"log": ["a"]})
    dbg = started(builder.add_conditional_edges(START, route).add_conditional_edges("a", route))
    assert forked(dbg, 2, {"n": 5}) == ["a"] * 3
    assert heard == [0, 1, 2, 3, 2, 3]


def test_a_fork_inside_a_subgraph_counts_along_its_own_branch(rt, ideas):
    child = line(rt, a=ideas.node(), b=ideas.node(), c=ideas.node())
    dbg = Debugger(line(rt, child=child, after=ideas.node()), {"n": 0}, reuse_calls=True)
    dbg.step_into()
    dbg.step(2)
    dbg.fork(1, {"n": 1})
    dbg.step_out()
    dbg.run()
    assert (dbg.state["log"], len(ideas.paid)) == ([0, 1, 2, 3], 4)


def test_a_fork_inside_a_subgraph_that_has_run_pays_for_nothing(rt, ideas, reopen):
    child = line(rt, a=ideas.node(), b=ideas.node(), c=ideas.node())
    graph = line(rt, child=child, after=ideas.node())
    dbg = reopen(started(graph), graph)
    dbg.goto(1)
    dbg.browse()
    dbg.fork(1, {"n": 1})
    dbg.step_out()
    dbg.run()
    assert (dbg.state, len(ideas.paid)) == ({"n": 1, "log": [0, 1, 2, 3]}, 4)


@pytest.mark.parametrize("client_only", [False, True])
def test_two_servers_share_no_reply_and_no_key_is_saved(rt, reopen, tmp_path, client_only):
    def model_of(server, key):
        client = server.model().http_client
        url = server.base_url.replace("//", f"//me:{key}@")
        model = ChatOpenAI(base_url=url, http_client=client, api_key=key, model="same")
        if client_only:
            # So it is when an environment variable names the server.
            model.openai_api_base = None
        return model

    with OpenAIServer("one") as one, OpenAIServer("two") as two:
        models = [model_of(one, "s3cret-a"), model_of(two, "s3cret-b"), model_of(one, "s3cret-c")]
        graph = line(rt, ask=lambda s: {"log": [models[s["n"]].invoke("Hi").content]})
        dbg = reopen(started(graph), graph)
        assert [forked(dbg, 0, {"n": n}) for n in (1, 2, 1)] == [["two"], ["one"], ["two"]]
    dbg.save(tmp_path / "all.lgkit")
    notes = dbg._session.backend.note_saver._read_notes(dbg.config["configurable"]["thread_id"])
    assert "two" in repr(notes)
    assert "s3cret" not in repr(notes)
    assert b"s3cret" not in (tmp_path / "all.lgkit").read_bytes()


def test_a_model_that_tells_its_cache_nothing_is_known_by_its_fields(rt):
    class Local(GenericFakeChatModel):
        model: str
        base_url: str

    settings = [("small", "a:1"), ("large", "a:1"), ("small", "b:1")]
    models = [Local(messages=iter([m + url]), model=m, base_url=url) for m, url in settings]
    dbg = started(line(rt, ask=lambda s: {"log": [models[s["n"]].invoke("Hi").content]}))
    logs = [forked(dbg, 0, {"n": n}) for n in (1, 2, 0)]
    assert logs == [["largea:1"], ["smallb:1"], ["smalla:1"]]


def test_the_replies_in_a_file_of_the_first_release_are_reused(reopen):
    with OpenAIServer("new") as server, OpenAIServer("other") as other:
        models = [server.model(), other.model()]
        graph = saved_with_replies.build(models)
        path = Path(__file__).with_name("saved-replies-v1.lgkit")
        dbg = Debugger.load(path, graph, reuse_calls=True)
        for n, reply in ((0, "recorded"), (1, "other"), (0, "recorded")):
            assert forked(dbg, 0, {"n": n}) == [reply]
            dbg = reopen(dbg, graph)
    assert server.requests == []
