"""A tool or a middleware's function that is defined again is run by LangChain's agent."""

from itertools import product

import pytest
from langchain.agents import create_agent

from lgkit.debugger import Debugger
from lgkit.models import ScriptedChatModel, call
from tests.debugger.graphs import cell, chain

IMPORTS = """
from langchain.agents.middleware import *
from langchain.tools import ToolRuntime, tool
"""
QUESTION = {"messages": [("user", "Tea?")]}


def stock(item: str) -> str:
    """Count a product."""
    return "12"


def agent_with(tools=(stock,), middleware=()):
    script = [call("stock", item="tea"), lambda chat: chat.system + chat.result]
    return create_agent(ScriptedChatModel(script), tools, middleware=middleware)


def again(dbg):
    dbg.goto(0)
    assert dbg.run().status == "done", dbg.error
    return dbg.state["messages"][-1].content


def tool_source(result, head="def", extra=""):
    return f"{head} stock(item: str{extra}):\n    'Count.'\n    return {result}"


@pytest.mark.parametrize(
    ("head", "parent"),
    [
        *product(["def", "@tool\ndef"], [None, "own", "real"]),
        *product(["async def", "@tool\nasync def"], [None, "real"]),
    ],
)
def test_a_new_tool_runs_and_the_model_is_not_asked_again_before_it(request, capsys, head, parent):
    code = cell(IMPORTS + tool_source(1, head))
    graph = agent_with([code["stock"]])
    if parent:
        rt = request.getfixturevalue(parent)
        graph = chain(rt, rt.MessagesState, agent=graph).compile()
    dbg = Debugger(graph, QUESTION)
    assert again(dbg) == "1"
    for number in (2, 3):
        cell(tool_source(number, head), code)
        assert again(dbg) == str(number)
        assert capsys.readouterr().out == "Node 'tools' now runs the new stock().\n"
    cell(tool_source(3, head), code)
    assert (again(dbg), len(dbg.branches), capsys.readouterr().out) == ("3", 3, "")
    assert parent or list(dbg.calls()["kind"]) == ["model"] + ["tool", "model"] * 3


def test_a_tool_may_begin_to_take_the_runtime_and_the_users_agent_stays_as_it_was():
    code = cell(IMPORTS + tool_source(1, "@tool\ndef"))
    dbg = Debugger(agent := agent_with([code["stock"]]), QUESTION)
    dbg.run()
    result = "10 * len(runtime.state['messages'])"
    cell(tool_source(result, "@tool\ndef", ", runtime: ToolRuntime"), code)
    assert again(dbg) == "20"
    assert agent.invoke(QUESTION)["messages"][-1].content == "1"


def test_a_tool_may_become_async():
    code = cell(IMPORTS + tool_source(1))
    dbg = Debugger(agent_with([code["stock"]]), QUESTION)
    dbg.run()
    cell(tool_source(2, "async def"), code)
    assert again(dbg) == "2"


HOOKS = {
    "before_model": "(state, runtime): return {{'messages': [('system', '{}')]}} "
    "if len(state['messages']) == 1 else None",
    "dynamic_prompt": "(request): return '{}'",
    "wrap_model_call": "(request, handler): return handler(request.override(system_prompt='{}'))",
    "wrap_tool_call": "(request, handler): "
    "return handler(request).model_copy(update={{'content': '{}12'}})",
}


@pytest.mark.parametrize("others", ["", "ModelRetryMiddleware(), ToolRetryMiddleware()"])
@pytest.mark.parametrize("decorator", HOOKS)
def test_the_new_function_of_a_middleware_runs(capsys, decorator, others):
    source = f"@{decorator}\ndef hook{HOOKS[decorator]}"
    code = cell(IMPORTS + source.format("A"))
    dbg = Debugger(agent_with(middleware=eval(f"[hook, {others}]", code)), QUESTION)
    assert again(dbg) == "A12"
    for letter in "BC":
        cell(source.format(letter), code)
        assert again(dbg) == f"{letter}12"
        (said,) = capsys.readouterr().out.splitlines()
        assert "now runs the new hook()" in said
    cell(source.format("C"), code)
    assert (again(dbg), len(dbg.branches), capsys.readouterr().out) == ("C12", 3, "")


@pytest.mark.parametrize("decorator", ["after_model", "before_model(can_jump_to=['end'])"])
def test_a_middleware_with_another_decorator_is_owned_up_to(capsys, decorator):
    source = f"def hook{HOOKS['before_model']}"
    code = cell(f"{IMPORTS}@before_model\n{source.format('A')}")
    dbg = Debugger(agent_with(middleware=[code["hook"]]), QUESTION)
    dbg.run()
    cell(f"@{decorator}\n{source.format('B')}", code)
    assert again(dbg) == "A12"
    assert "still runs the old hook(), because it is inside a decorator" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["before_model", "wrap_model_call", "wrap_tool_call"])
def test_a_new_class_of_middleware_is_owned_up_to(capsys, method):
    source = f"class Mine(AgentMiddleware):\n def {method}(self, {HOOKS[method][1:]}"
    code = cell(IMPORTS + source.format("A"))
    dbg = Debugger(agent_with(middleware=[code["Mine"]()]), QUESTION)
    dbg.run()
    cell(source.format("B"), code)
    assert again(dbg) == "A12"
    assert f"still runs the old Mine.{method}()" in capsys.readouterr().out
    dbg.use(agent_with(middleware=[code["Mine"]()]))
    assert again(dbg) == "B12"
