import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import (
    SwarmState,
    ToolNode,
    ToolRuntime,
    add_active_agent_router,
    create_forward_message_tool,
    create_handoff_tool,
    create_react_agent,
    create_supervisor,
    create_swarm,
)
from lgkit.prebuilt.chat_agent_executor import AgentState
from lgkit.types import Command, interrupt
from tests.prebuilt.both import THREAD, Library, contents, same

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

QUESTION = {"messages": [("user", "go")]}
LGKIT = Library("lgkit")


def look_up() -> str:
    """Look something up."""
    return "long notes"


def worker(name, script=None, tools=(look_up,), lg=LGKIT, **options):
    model = ScriptedChatModel(script or [call(look_up), f"{name} concludes"])
    return lg.create_react_agent(model, list(tools), name=name, **options)


def team(script, agents=None, **options):
    agents = agents or [worker("a"), worker("b")]
    return create_supervisor(agents, model=ScriptedChatModel(script), **options)


def assert_every_call_is_answered_next(messages):
    for at, message in enumerate(messages):
        ids = [c["id"] for c in getattr(message, "tool_calls", ())]
        assert sorted(m.tool_call_id for m in messages[at + 1 : at + 1 + len(ids)]) == sorted(ids)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"output_mode": "full_history"},
        {"add_handoff_messages": False},
        {"add_handoff_back_messages": False},
        {"include_agent_name": "inline", "supervisor_name": "Big Boss"},
    ],
    ids=str,
)
def test_a_supervisor_matches_langgraph_supervisor(lg, options):
    def lead(chat):
        heard = "|".join(message.content for message in chat.messages).replace("<", "[")
        return heard if "concludes" in heard else call("transfer_to_web_search")

    def scenario(lg):
        agents = [worker("Web Search", lg=lg), worker("b", lg=lg)]
        graph = lg.create_supervisor(
            agents, model=ScriptedChatModel(lead), prompt="P", **options
        ).compile()
        edges = sorted((e.source, e.target, e.conditional) for e in graph.get_graph().edges)
        return lg.run(graph, QUESTION), lg.run(graph, QUESTION, stream_mode="updates"), edges

    assert "Web Search concludes" in contents(same(lg, scenario)[0])[-1]


def test_a_worker_hands_back_only_its_conclusion(lg):
    script = [call("transfer_to_a"), call("transfer_to_b"), "Done"]
    result = lg.run(team(script).compile(), QUESTION)
    assert [c for c in contents(result) if "conclu" in c or "notes" in c] == [
        "a concludes",
        "b concludes",
    ]
    assert contents(result)[-1] == "Done"
    assert_every_call_is_answered_next(result["messages"])
    full = lg.run(team(script, output_mode="full_history").compile(), QUESTION)
    assert "long notes" in contents(full)


@pytest.mark.parametrize("at_once", [True, False])
def test_several_handoffs_in_one_reply_all_happen(lg, at_once):
    script = [call("transfer_to_a") + call("transfer_to_b"), "Done"]
    graph = team(script, parallel_tool_calls=at_once).compile(checkpointer=InMemorySaver())
    result = lg.run(graph, QUESTION, THREAD)
    assert {"a concludes", "b concludes"} <= set(contents(result))
    assert_every_call_is_answered_next(result["messages"])
    assert (("a", "b") in [s.next for s in graph.get_state_history(THREAD)]) == at_once


@pytest.mark.parametrize("add_handoff_messages", [True, False])
def test_a_tool_called_beside_a_handoff_keeps_its_result(lg, add_handoff_messages):
    script = [call(look_up) + call("transfer_to_a"), "Done"]
    options = {
        "tools": [look_up],
        "parallel_tool_calls": True,
        "add_handoff_messages": add_handoff_messages,
    }
    result = lg.run(team(script, [worker("a", "ok")], **options).compile(), QUESTION)
    assert {"long notes", "ok", "Done"} <= set(contents(result))
    assert_every_call_is_answered_next(result["messages"])


class Counted(AgentState):
    log: Annotated[list, operator.add]
    city: str


def move(runtime: ToolRuntime):
    """Change the city."""
    done = ToolMessage("moved", tool_call_id=runtime.tool_call_id)
    return Command(update={"city": "上海", "messages": [done]})


@pytest.mark.parametrize("mover", ["supervisor", "worker"])
def test_changed_keys_travel_and_untouched_ones_are_not_repeated(lg, mover):
    a = worker("a", [call(move), "ok"] if mover == "worker" else "ok", [move], state_schema=Counted)
    b = worker("b", state_schema=Counted)
    script = [call(move)] * (mover == "supervisor") + [
        call("transfer_to_a") + call("transfer_to_b"),
        "Done",
    ]
    graph = team(
        script, [a, b], tools=[move], state_schema=Counted, parallel_tool_calls=True
    ).compile()
    result = lg.run(graph, {**QUESTION, "log": ["once"], "city": "Oslo"})
    assert (result["log"], result["city"]) == (["once"], "上海")


def test_a_worker_can_ask_a_person(lg):
    def confirm():
        """Ask."""
        return interrupt("Sure?")

    agents = [worker("a", [call(confirm), "heard {result}"], [confirm])]
    graph = team([call("transfer_to_a"), "Done"], agents).compile(checkpointer=InMemorySaver())
    assert lg.run(graph, QUESTION, THREAD)["__interrupt__"][0].value == "Sure?"
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.next == ("tools",)
    assert "heard yes" in contents(lg.run(graph, Command(resume="yes"), THREAD))


def test_an_x_ray_shows_inside_the_members():
    assert {"a:tools", "supervisor:agent"} <= set(team("x").compile().get_graph(xray=True).nodes)


def test_a_team_is_a_member_of_another(lg):
    inner = team([call("transfer_to_a"), "inner done"]).compile(name="inner")
    outer = team(
        [call("ask_inner"), "Done"], [inner], handoff_tool_prefix="ask_", supervisor_name="top"
    )
    said = contents(lg.run(outer.compile(), QUESTION))
    assert "inner done" in said
    assert "a concludes" not in said


def test_a_supervisors_structured_response_is_returned(lg):
    schema = {"title": "Verdict", "type": "object", "properties": {"n": {"type": "integer"}}}
    result = lg.run(team(["Done", {"n": 1}], response_format=schema).compile(), QUESTION)
    assert result["structured_response"] == {"n": 1}


def test_forwarding_a_workers_answer(lg):
    script = [
        call("transfer_to_a"),
        call("forward_message", from_agent="aa"),
        call("forward_message", from_agent="A"),
    ]
    result = lg.run(team(script, tools=[create_forward_message_tool()]).compile(), QUESTION)
    assert (result["messages"][-1].name, contents(result)[-1]) == ("supervisor", "a concludes")


def test_a_tool_node_that_is_given_keeps_its_settings_and_is_not_changed():
    wrapped = []
    node = ToolNode([look_up], wrap_tool_call=lambda r, run: wrapped.append(r.tool.name) or run(r))
    team([call("transfer_to_a"), "Done"], tools=node).compile().invoke(QUESTION)
    assert (wrapped, list(node.tools_by_name)) == (["transfer_to_a"], ["look_up"])


def swarm_members():
    sales = worker(
        "销售",
        {"refund": call("transfer_to_refunds"), ...: "sales here"},
        [create_handoff_tool(agent_name="refunds")],
    )
    return [sales, worker("refunds", "refunds here", [create_handoff_tool(agent_name="销售")])]


def by_hand():
    builder = StateGraph(SwarmState)
    for agent in swarm_members():
        builder.add_node(agent)
    return add_active_agent_router(
        builder, route_to=["销售", "refunds"], default_active_agent="销售"
    )


@pytest.mark.parametrize(
    "build", [lambda: create_swarm(swarm_members(), default_active_agent="销售"), by_hand]
)
def test_a_swarm_remembers_who_has_the_conversation(lg, build):
    graph = build().compile(checkpointer=InMemorySaver())
    turns = [lg.run(graph, {"messages": text}, THREAD) for text in ("hi", "refund", "hi")]
    assert [contents(turn)[-1] for turn in turns] == ["sales here", "refunds here", "refunds here"]
    assert [turn.get("active_agent") for turn in turns] == [None, "refunds", "refunds"]
    assert contents(turns[1])[2:] == [
        "refund",
        "",
        "Successfully transferred to refunds",
        "refunds here",
    ]


def test_a_swarms_picture_shows_the_handoffs():
    drawn = create_swarm(swarm_members(), default_active_agent="销售").compile().get_graph()
    assert {("销售", "refunds"), ("refunds", "销售")} <= {(e.source, e.target) for e in drawn.edges}


def test_a_handoff_in_a_graph_with_no_active_agent_key(lg):
    builder = StateGraph(MessagesState).add_edge(START, "销售")
    for agent in swarm_members():
        builder.add_node(agent)
    assert contents(lg.run(builder.compile(), {"messages": "refund"}))[-1] == "refunds here"


def test_any_named_graph_is_a_worker(lg):
    builder = StateGraph(MessagesState).add_node(
        "say", lambda state: {"messages": [AIMessage("plain")]}
    )
    plain = builder.add_edge(START, "say").compile(name="plain")
    assert "plain" in contents(
        lg.run(team([call("transfer_to_plain"), "Done"], [plain]).compile(), QUESTION)
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: team("x", [create_react_agent(ScriptedChatModel(), [])]), "Agent 1 .* name"),
        (lambda: team("x", [worker("a"), worker("a")]), "Two agents are named 'a'"),
        (lambda: team("x", [worker("a"), worker("A")]), "share its handoff tool"),
        (lambda: team("x", [worker("supervisor")]), "supervisor_name"),
        (lambda: team("x", output_mode="full"), "Did you mean 'full_history'"),
        (lambda: team("x", tools=[create_handoff_tool(agent_name="a")]), "do not reach 'b'"),
        (lambda: create_swarm([], default_active_agent="a"), "empty"),
        (
            lambda: create_swarm(swarm_members(), default_active_agent="refund"),
            "Did you mean 'refunds'",
        ),
        (
            lambda: create_swarm(swarm_members()[:1], default_active_agent="销售"),
            "hands off to 'refunds'",
        ),
        (
            lambda: create_swarm(
                [worker("a")], default_active_agent="a", state_schema=MessagesState
            ),
            "'active_agent'",
        ),
    ],
)
def test_a_badly_made_team_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_script_reads_past_the_handoffs():
    agents = [worker("a", [call(look_up), "Found {results}"])]
    for script, said in (
        ([call("transfer_to_a"), "So: {answer}"], "So: "),
        (call("transfer_to_a"), ""),
    ):
        assert (
            contents(team(script, agents).compile().invoke(QUESTION))[-1]
            == said + "Found long notes"
        )


def test_handoff_tools_of_ones_own_can_send_a_task_to_several_workers(lg):
    def scenario(lg):
        def assign(task: str):
            """Assign."""
            return lg.Command(graph=lg.Command.PARENT, goto=[lg.Send("b", {"messages": [task]})])

        boss = worker(
            "a", call(assign, task="1") + call(assign, task="2"), [assign], lg, version="v1"
        )
        builder = lg.StateGraph(lg.MessagesState).add_node(boss).add_edge(lg.START, "a")
        return lg.run(builder.add_node(worker("b", "did {question}", lg=lg)).compile(), QUESTION)

    assert contents(same(lg, scenario)) == ["go", "1", "did 1", "2", "did 2"]


def test_a_tool_that_sends_to_the_parent_keeps_its_update(lg):
    def assign():
        """Assign."""
        task = lg.Send("b", {"messages": ["task"]})
        return Command(graph=Command.PARENT, goto=[task], update={"messages": ["noted"]})

    builder = StateGraph(MessagesState).add_node(worker("a", call(assign), [assign]))
    builder.add_edge(START, "a").add_node(worker("b", "done"))
    assert contents(lg.run(builder.compile(), QUESTION)) == ["go", "noted", "task", "done"]
