"""A step that was made with another prompt or model is run again, and any other is replayed."""

import importlib
import subprocess
import sys

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, TodoListMiddleware
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from tests.debugger.graphs import cell, chain, line
from tests.models.openai_server import OpenAIServer

QUESTION = {"messages": [("user", "Hi")]}
MAKERS = {
    "langchain": lambda model, tools, prompt: create_agent(model, tools, system_prompt=prompt),
    "lgkit": lambda model, tools, prompt: create_react_agent(model, tools, prompt=prompt),
}


def says(word):
    return ScriptedChatModel(lambda chat: f"{word}: {chat.system}")


def delegating(make, agent):
    @tool
    def ask() -> str:
        """Ask the expert."""
        return agent.invoke(QUESTION)["messages"][-1].content

    return make(ScriptedChatModel([call("ask"), "{result}"]), [ask], None)


def again(dbg, graph=None):
    if graph is not None:
        dbg.use(graph)
    dbg.goto(0)
    return repr(dbg.run()).splitlines()[0]


def answer(dbg):
    return dbg.state["messages"][-1].content


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("where", ["root", "own node", "real node", "langchain", "lgkit"])
def test_a_new_prompt_or_model_forks_and_an_equal_one_does_not(own, real, tmp_path, maker, where):
    def build(word, prompt):
        agent = MAKERS[maker](says(word), [], prompt)
        if where in MAKERS:
            return delegating(MAKERS[where], agent)
        rt = own if where == "own node" else real
        return agent if where == "root" else chain(rt, rt.MessagesState, agent=agent).compile()

    dbg = Debugger(build("old", None), QUESTION)
    dbg.run()
    for branches, (word, prompt) in enumerate([("old", "A"), ("old", "B"), ("new", "B")], 2):
        assert "Forked" in again(dbg, build(word, prompt))
        assert answer(dbg) == f"{word}: {prompt}"
        assert "nothing ran" in again(dbg, build(word, prompt))
        assert len(dbg.branches) == branches
    dbg.save(tmp_path / "run")
    assert "nothing ran" in again(Debugger.load(tmp_path / "run", build("new", "B")))
    again(loaded := Debugger.load(tmp_path / "run", build("new", "C")))
    assert answer(loaded) == "new: C"


@pytest.mark.parametrize("maker", MAKERS)
def test_only_the_step_that_ran_the_sub_agent_is_forked(maker):
    def build(prompt):
        return delegating(MAKERS[maker], MAKERS[maker](says("old"), [], prompt))

    dbg = Debugger(build("A"), QUESTION)
    dbg.run()
    assert "at #1, for the new code in 'tools'" in again(dbg, build("B"))


@pytest.mark.parametrize("maker", MAKERS)
def test_a_tool_that_the_model_had_not_been_offered_forks(maker):
    def first() -> None:
        """Do nothing."""

    def second() -> None:
        """Do nothing."""

    model = ScriptedChatModel(lambda chat: " ".join(chat.tools))
    dbg = Debugger(MAKERS[maker](model, [first], None), QUESTION)
    dbg.run()
    again(dbg, MAKERS[maker](model, [first, second], None))
    assert answer(dbg) == "first second"


def test_a_real_models_name_server_and_sampling_count_and_its_key_does_not():
    with OpenAIServer(lambda body: "one") as one, OpenAIServer(lambda body: "two") as two:
        dbg = Debugger(create_agent(one.model(), []), QUESTION)
        dbg.run()
        assert "nothing ran" in again(dbg, create_agent(one.model(api_key="new", timeout=9), []))
        for model in (one.model(model="b"), one.model(model="b", temperature=1), two.model()):
            assert "Forked" in again(dbg, create_agent(model, []))
    assert (len(one.requests), answer(dbg)) == (3, "two")


def test_the_prompts_and_models_of_middleware_count():
    def build(todo, summary):
        middleware = [
            TodoListMiddleware(system_prompt=todo),
            SummarizationMiddleware(says(summary)),
        ]
        return create_agent(says("old"), [], middleware=middleware)

    dbg = Debugger(build("A", "x"), QUESTION)
    dbg.run()
    assert "nothing ran" in again(dbg, build("A", "x"))
    assert "new code in 'model'" in again(dbg, build("B", "x"))
    assert "new code in 'SummarizationMiddleware.before_model'" in again(dbg, build("B", "y"))


def deep_agent(word="old", prompt="A"):
    boss = ScriptedChatModel([call("task", description="Go", subagent_type="expert"), "{result}"])
    expert = {"name": "expert", "description": "Knows.", "system_prompt": prompt}
    return create_deep_agent(boss, subagents=[{**expert, "model": says(word)}])


def test_the_sub_agent_of_a_deep_agent_counts_also_in_another_process(tmp_path):
    script = (
        "import sys, lgkit; from tests.debugger.test_new_prompts import QUESTION, deep_agent\n"
        "dbg = lgkit.debug(deep_agent(), QUESTION); dbg.run(); dbg.save(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "run"], check=True)
    dbg = Debugger.load(tmp_path / "run", deep_agent())
    assert "nothing ran" in again(dbg)
    for word, prompt in (("old", "B"), ("new", "B")):
        assert "Forked" in again(dbg, deep_agent(word, prompt))
        assert "nothing ran" in again(dbg)
        assert answer(dbg).startswith(f"{word}: {prompt}")


def test_a_template_in_a_chain_counts(rt):
    def build(text):
        speak = ChatPromptTemplate([("system", text), ("user", "{n}")]) | says("old")
        return line(rt, a=lambda s: {"log": [speak.invoke(s).content]})

    dbg = Debugger(build("A"), {"n": 0})
    dbg.run()
    assert "nothing ran" in again(dbg, build("A"))
    again(dbg, build("B"))
    assert dbg.state["log"] == ["old: B"]


@pytest.fixture
def prompts(tmp_path, monkeypatch):
    """Return a function that writes the module `prompts`, and loads or reloads it."""

    def write(source):
        (tmp_path / "prompts.py").write_text(source)
        importlib.invalidate_caches()
        known = sys.modules.get("prompts")
        return importlib.reload(known) if known else importlib.import_module("prompts")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    del sys.modules["prompts"]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("source", "use"),
    [
        ("SYSTEM = {!r}", "prompts.SYSTEM"),
        ("ALL = {{'a': {!r}}}", "prompts.ALL['a']"),
        ("TEXT = {!r}\ndef build(): return TEXT", "prompts.build()"),
    ],
)
def test_a_reloaded_module_of_prompts_forks_if_it_changed(rt, prompts, source, use, nested):
    prompts(source.format("A"))
    node = cell(f"import prompts\ndef node(s): return {{'log': [{use}]}}")["node"]
    dbg = Debugger(line(rt, a=line(rt, inner=node) if nested else node), {"n": 0})
    dbg.run()
    prompts(source.format("A") + "\nOTHER = 1")
    assert "nothing ran" in again(dbg)
    prompts(source.format("B"))
    assert "Forked" in again(dbg)
    assert dbg.state["log"] == ["B"]


def test_a_modules_constant_that_is_only_assigned_is_mentioned(rt, prompts):
    module = prompts("SYSTEM = 'A'")
    node = cell("import prompts\ndef node(s): return {'log': [prompts.SYSTEM]}")["node"]
    dbg = Debugger(line(rt, a=node), {"n": 0})
    dbg.run()
    module.SYSTEM = "B"
    assert "'a' was replayed, though 'prompts.SYSTEM' has been set since" in again(dbg)


def test_what_a_run_itself_changes_forks_nothing(rt, prompts):
    prompts("count = 0\nseen = []")
    source = """
import prompts
from lgkit.models import ScriptedChatModel
model, models = None, {}
class Spy:
    def __init__(self): self.last_prompt = ""
    def __call__(self, s):
        global model
        model = model or ScriptedChatModel("Hi")
        models.setdefault("a", model)
        prompts.count += 1
        prompts.seen.append("x")
        self.last_prompt += "x"
"""
    spy = cell(source)["Spy"]()
    dbg = Debugger(line(rt, a=spy, b=spy), {"n": 0})
    dbg.run()
    assert again(dbg) == "Done at #2 on main · replayed: a, b (from the record, nothing ran)"


def test_a_replay_that_ends_in_a_live_question_does_not_claim_that_nothing_ran(rt):
    dbg = Debugger(line(rt, a=lambda s: None, b=lambda s: rt.interrupt("Go?")), {"n": 0})
    dbg.step()
    assert "replayed: a (not run again)" in again(dbg)
