"""Either library's values, errors and helpers work in the other's nodes and tools."""

import copy
import dataclasses
import pickle
import subprocess
import sys
import textwrap
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from pydantic import BaseModel, ValidationError

from lgkit.models import ScriptedChatModel
from lgkit.models import call as tool_call
from tests.compat.runtimes import THREAD, failing, questions
from tests.together.agents import HELLO, agent_with, last, texts
from tests.together.savers import LANGGRAPH, LGKIT

IN = {"log": ["in"], "x": 0}
crossed = pytest.mark.parametrize(
    "host, guest", [(LGKIT, LANGGRAPH), (LANGGRAPH, LGKIT)], ids=["in lgkit", "in LangGraph"]
)


@crossed
def test_command_send_and_overwrite(host, guest, call):
    def fan_out(state):
        sends = [guest.Send("b", {"x": n}) for n in (1, 2)]
        return guest.Command(update={"log": guest.Overwrite(["a"])}, goto=sends)

    builder = host.builder("a", a=fan_out, b=lambda s: {"log": [s["x"]]}, c=guest.asking("?"))
    graph = host.save(builder.add_conditional_edges("a", lambda state: guest.Send("c", state)))
    assert questions(call(graph, IN, THREAD)) == ["?"]
    done = call(graph, guest.Command(resume="yes", update={"x": 5}), THREAD)
    assert done == {"log": ["a", 1, 2, "yes"], "x": 5}


class Rating(BaseModel):
    stars: int


@crossed
def test_interrupt_with_several_questions_and_a_schema(host, guest, call):
    def ask(state):
        return {"log": [host.interrupt("a"), guest.interrupt("b", response_schema=Rating).stars]}

    graph = host.saved("ask", ask=ask)
    call(graph, IN, THREAD)
    (asked,) = call(graph, host.Command(resume="first"), THREAD)["__interrupt__"]
    assert asked.response_schema["required"] == ["stars"]
    with pytest.raises(ValidationError) as raised:
        call(graph, host.Command(resume={"stars": "many"}), THREAD)
    assert host.is_invalid_resume(raised.value) and guest.is_invalid_resume(raised.value)
    assert call(graph, host.Command(resume={"stars": "4"}), THREAD)["log"] == ["in", "first", 4]


def test_langgraphs_interrupt_in_parallel_tools_reaches_the_tool_that_asked(call):
    tools = [tool(n, description="Asks.")(lambda n=n: LANGGRAPH.interrupt(n)) for n in "ab"]
    model = ScriptedChatModel([tool_call("a") + tool_call("b"), "done"])
    agent = LGKIT.create_react_agent(model, tools, checkpointer=LGKIT.InMemorySaver())
    ids = {each.value: each.id for each in call(agent, HELLO, THREAD)["__interrupt__"]}
    assert questions(call(agent, LGKIT.Command(resume={ids["a"]: "for a"}), THREAD)) == ["b"]
    done = call(agent, LGKIT.Command(resume="for b"), THREAD)
    assert texts(done) == ["hello", "for a", "for b", "done"]


@crossed
def test_the_helpers(host, guest, call):
    def node(state):
        guest.get_stream_writer()([guest.get_runtime().context, guest.get_store() is store])
        guest.push_message(AIMessage(guest.get_config()["metadata"]["langgraph_node"], id="1"))

    store = host.InMemoryStore()
    graph = host.builder("a", host.MessagesState, a=node).compile(store=store)
    modes = ["custom", "messages", "values"]
    _, custom, pushed, values = call.stream(graph, HELLO, context={"user": "u"}, stream_mode=modes)
    assert custom == ("custom", [{"user": "u"}, True])
    assert (pushed[1][0].text, texts(values[1])) == ("a", ["hello", "a"])


@crossed
def test_a_tool_node_and_its_injected_arguments(host, guest, call):
    @tool
    def show(
        x: Annotated[int, host.InjectedState("x")],
        store: Annotated[object, host.InjectedStore()],
        rt: host.ToolRuntime,
    ):
        """Shows what it is given."""
        return f"{x} {store is kept} {rt.tool_call_id} {host.interrupt('go on?')}"

    class State(host.MessagesState):
        x: int

    kept, asked = (
        host.InMemoryStore(),
        {"name": "show", "args": {}, "id": "c1", "type": "tool_call"},
    )
    nodes = {
        "a": lambda s: host.Command(goto=host.Send("tools", [asked])),
        "tools": guest.ToolNode([show], handle_tool_errors=True),
    }
    graph = host.save(host.builder("a", State, **nodes), store=kept)
    assert questions(call(graph, {**HELLO, "x": 7}, THREAD)) == ["go on?"]
    assert last(call(graph, host.Command(resume="yes"), THREAD)) == "7 True c1 yes"


def test_an_agents_tool_updates_the_state_with_lgkits_command(call):
    def note(call_id: Annotated[str, InjectedToolCallId]):
        return LGKIT.Command(update={"messages": [ToolMessage("noted", tool_call_id=call_id)]})

    assert last(call(agent_with(note), HELLO)) == "said: noted"


@crossed
def test_errors_are_caught_under_either_name(host, guest):
    with pytest.raises(guest.GraphRecursionError, match="Recursion limit of 2"):
        host.graph("a>b>c").invoke(IN, {"recursion_limit": 2})
    with pytest.raises(guest.InvalidUpdateError) as raised:
        host.graph("a", a=lambda state: 5).invoke(IN)
    assert repr(pickle.loads(pickle.dumps(raised.value))) == repr(raised.value)


@crossed
def test_a_node_that_lets_only_signals_pass(host, guest):
    inner = guest.graph("ask", ask=guest.asking("?"))

    def careful(state):
        try:
            return inner.invoke(state)
        except host.GraphInterrupt:
            raise
        except Exception:
            return {"log": ["swallowed"]}

    assert questions(host.saved("a", a=careful).invoke(IN, THREAD)) == ["?"]


def test_langgraphs_policies_serve_an_lgkit_graph():
    policy = LANGGRAPH.RetryPolicy(initial_interval=0, jitter=False)
    graph = LGKIT.graph("a", a={"action": failing(ConnectionError()), "retry_policy": policy})
    assert graph.invoke(IN)["log"] == ["in", "ok"]


def test_langgraphs_task_in_an_lgkit_node_names_the_import():
    double = LANGGRAPH.module("func").task(lambda n: 2 * n)
    with pytest.raises(TypeError, match=r"Node 'a'.*from lgkit\.func"):
        LGKIT.graph("a", a=lambda state: double(1).result()).invoke(IN)


class Handoff(LGKIT.Command):
    pass


@pytest.mark.parametrize(
    "make",
    [
        lambda lg: lg.Command(goto="a", update={"x": 1}),
        lambda lg: lg.Send("a", 1),
        lambda lg: lg.Overwrite([1]),
        lambda lg: lg.Interrupt("?", "1"),
    ],
)
def test_a_value_is_its_twin_and_still_itself(make):
    ours, theirs = make(LGKIT), make(LANGGRAPH)
    assert isinstance(ours, type(theirs)) and isinstance(theirs, type(ours)) and ours == theirs
    assert not isinstance(theirs, Handoff)
    for twin in copy.copy(ours), copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert (type(twin), twin) == (type(ours), ours)


def test_a_subclass_of_command_stays_one():
    changed = dataclasses.replace(Handoff(goto="a"), goto="b")
    assert (type(changed), isinstance(changed, LANGGRAPH.Command)) == (Handoff, True)


def test_langgraphs_errors_are_made_as_before():
    assert LANGGRAPH.GraphInterrupt("text").args == ("text",)
    assert str(LANGGRAPH.GraphDrained("night")) == "Graph drained: night"


# Each of these needs a process in which LangGraph is not yet imported.


def python(program):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip() + "".join(done.stderr.splitlines()[:1])


@pytest.mark.parametrize(
    "order", [slice(None), slice(None, None, -1)], ids=["lgkit first", "LangGraph first"]
)
def test_the_order_of_the_imports_does_not_matter(order):
    imports = [
        "from lgkit.errors import GraphRecursionError; from lgkit.types import Command",
        "from langgraph.graph import StateGraph",
    ]
    program = f"""
        {"; ".join(imports[order])}
        builder = StateGraph(dict).add_node("a", lambda state: Command(goto="a"))
        try:
            builder.set_entry_point("a").compile().invoke({{}}, {{"recursion_limit": 3}})
        except GraphRecursionError:
            print("caught")
    """
    assert python(program) == "caught"


IMPORTS_IN_THE_NODE = """
    from lgkit.checkpoint.memory import InMemorySaver
    from lgkit.graph import StateGraph
    from lgkit.types import Command, interrupt

    def node(state):
        import langgraph.graph
        inner = langgraph.graph.StateGraph(dict).add_node("ask", lambda state: interrupt("?"))
        return inner.set_entry_point("ask").compile().invoke(state)

    builder = StateGraph(dict).add_node(node).set_entry_point("node")
    thread = {"configurable": {"thread_id": "1"}}
"""


def test_langgraph_may_be_first_imported_inside_the_node():
    program = """
    graph = builder.compile(checkpointer=InMemorySaver())
    (asked,) = graph.invoke({}, thread)["__interrupt__"]
    print(asked.value, graph.invoke(Command(resume={"x": 1}), thread))
    """
    assert python(IMPORTS_IN_THE_NODE + program) == "? {'x': 1}"


def test_that_is_warned_of_if_other_nodes_are_running():
    program = """
    builder.add_node("other", lambda state: None).set_entry_point("other").compile().invoke({})
    """
    assert "Node 'node' was the first to import LangGraph" in python(IMPORTS_IN_THE_NODE + program)


def test_a_langgraph_that_does_not_fit_is_refused_only_where_the_two_meet():
    program = """
        import importlib.metadata
        real = importlib.metadata.version
        importlib.metadata.version = lambda name: "2.0.0" if name == "langgraph" else real(name)
        import langgraph.graph, lgkit.graph

        def around(package, node):
            return package.graph.StateGraph(dict).add_node("a", node).set_entry_point("a").compile()

        ours, theirs = (around(each, lambda state, config: {"x": 1}) for each in (lgkit, langgraph))
        print(ours.invoke({}), theirs.invoke({}))
        for graph in around(lgkit, theirs), around(langgraph, ours):
            try:
                graph.invoke({})
            except ImportError as error:
                print(str(error)[:75])
    """
    refusal = "lgkit cannot work together with langgraph 2.0.0. It needs langgraph>=1.0,<2"
    assert python(program).splitlines() == ["{'x': 1} {'x': 1}", refusal, refusal]
