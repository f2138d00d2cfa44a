import itertools
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import BaseModel

from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from tests.prebuilt.both import THREAD, Library, asking, contents, same

QUESTION = {"messages": [("user", "go")]}


def double(n: int) -> int:
    """Double."""
    return 2 * n


@tool(return_direct=True)
def direct() -> str:
    """Answer the user directly."""
    return "direct"


class Verdict(BaseModel):
    n: int


def model(script=None):
    return ScriptedChatModel(
        script or [call(double, n=1) + call(double, n=2), "{results}", {"n": 4}]
    )


def echo():
    return ScriptedChatModel(lambda chat: "|".join(m.content for m in chat.messages))


@pytest.mark.parametrize(("version", "hooked"), [("v1", False), ("v2", False), ("v2", True)])
def test_result_and_history(lg, version, hooked):
    def scenario(lg):
        hook = (lambda state: {}) if hooked else None
        agent = lg.create_react_agent(
            model(),
            [double],
            version=version,
            name="助手",
            response_format=Verdict,
            pre_model_hook=hook,
            post_model_hook=hook,
            checkpointer=lg.InMemorySaver(),
        )
        result = lg.run(agent, QUESTION, THREAD)
        history = [(s.next, s.values.get("messages")) for s in agent.get_state_history(THREAD)]
        return result, history, agent.name

    result, _, _ = same(lg, scenario)
    assert contents(result) == ["go", "", "2", "4", "2; 4"]
    assert result["structured_response"] == Verdict(n=4)


def test_the_shape_of_the_graph():
    def scenario(lg):
        shapes, hook = [], lambda state: {}
        for tools, pre, post, form in itertools.product(
            [[], [double], [direct]], [None, hook], [None, hook], [None, Verdict]
        ):
            drawn = lg.create_react_agent(
                model(), tools, pre_model_hook=pre, post_model_hook=post, response_format=form
            ).get_graph()
            shapes.append(
                (
                    list(drawn.nodes),
                    sorted((e.source, e.target, e.conditional) for e in drawn.edges),
                )
            )
        return shapes

    assert len(same(Library("lgkit"), scenario)) == 24


def test_streams(lg):
    def scenario(lg):
        agent = lg.create_react_agent(model([call(double, n=1), "It is {result}"]), [double])
        tokens = lg.run(agent, QUESTION, stream_mode="messages")
        said = [(m.content, data["langgraph_node"]) for m, data in tokens if m.content]
        return said, lg.run(agent, QUESTION, stream_mode=["updates", "values"])

    assert same(lg, scenario)[0] == [
        ("2", "tools"),
        ("It", "agent"),
        (" is", "agent"),
        (" 2", "agent"),
    ]


def with_services(state, config, *, store):
    return [
        ("system", f"{config['configurable']['thread_id']} {store is not None}"),
        *state["messages"],
    ]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("{S}", "{S}|go"),
        (SystemMessage("S"), "S|go"),
        (lambda state: "just this", "just this"),
        (with_services, "t True|go"),
        (
            lambda state: ChatPromptTemplate([("system", "S"), ("placeholder", "{messages}")]),
            "S|go",
        ),
        (RunnableLambda(lambda state: state["messages"] * 2), "go|go"),
        (ChatPromptTemplate([("system", "S"), ("placeholder", "{messages}")]), "S|go"),
    ],
)
def test_prompts(lg, prompt, expected):
    def scenario(lg):
        return lg.run(
            lg.create_react_agent(echo(), [], prompt=prompt, store=lg.InMemoryStore()),
            QUESTION,
            THREAD,
        )

    assert contents(same(lg, scenario))[-1] == expected


def test_an_async_prompt_and_model_choice_work_either_way(lg):
    @dataclass
    class Context:
        reply: str

    async def prompt(state):
        return "changed"

    async def choose(state, runtime):
        return model(runtime.context.reply + " {question}")

    agent = create_react_agent(choose, [], prompt=prompt, context_schema=Context)
    assert contents(lg.run(agent, QUESTION, context=Context("chosen")))[-1] == "chosen changed"


@pytest.mark.parametrize(
    "given",
    [
        lambda: model().bind_tools([double]),
        lambda: model().bind(stop=["never"]),
        lambda: model().bind_tools([double]) | (lambda reply: reply),
        lambda: lambda state, runtime: model().bind_tools([double]),
    ],
    ids=["bound", "with settings", "sequence", "chosen"],
)
def test_forms_of_model(lg, given):
    def scenario(lg):
        return lg.run(
            lg.create_react_agent(given(), lg.ToolNode([double]), response_format=("P", Verdict)),
            QUESTION,
        )

    assert contents(same(lg, scenario))[-1] == "2; 4"


def test_a_models_own_settings_survive_binding():
    agent = create_react_agent(model("one; two").bind(stop=[";"]), [double])
    assert contents(agent.invoke(QUESTION))[-1] == "one"


def test_a_providers_own_tool_is_offered_but_not_run():
    search = {"type": "function", "function": {"name": "search"}}
    agent = create_react_agent(model(lambda chat: " ".join(chat.tools)), [double, search])
    assert contents(agent.invoke(QUESTION))[-1] == "double search"


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    ("script", "limit", "last"),
    [
        (call(direct), 9, "direct"),
        (call(direct) + call(double, n=1), 9, "2"),
        ([call(double, n=1)] * 9, 4, "Sorry, need more steps to process this request."),
    ],
)
def test_ways_to_stop(lg, version, script, limit, last):
    def scenario(lg):
        agent = lg.create_react_agent(model(script), [double, direct], version=version, name="a")
        return lg.run(agent, QUESTION, {"recursion_limit": limit})

    assert contents(same(lg, scenario))[-1] == last


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("kind", ["TypedDict", "Pydantic"])
def test_a_state_of_ones_own_reaches_the_prompt_and_the_tools(lg, version, kind):
    def scenario(lg):
        class State(lg.AgentState if kind == "TypedDict" else lg.AgentStatePydantic):
            user: str

        def who(state: Annotated[Any, lg.InjectedState]):
            """Who."""
            seen = dict(state)
            return [
                isinstance(state, dict),
                seen["user"],
                len(seen["messages"]),
                seen["remaining_steps"] > 9,
            ]

        agent = lg.create_react_agent(
            model([call(who), "{question}: {result}"]),
            [who],
            state_schema=State,
            version=version,
            pre_model_hook=lambda state: {"llm_input_messages": dict(state)["messages"][1:]},
            prompt=lambda state: [("user", dict(state)["user"]), *dict(state)["messages"][1:]],
        )
        return lg.run(agent, {"messages": ["dropped", "go"], "user": "Ada"})

    is_dict = "true" if kind == "TypedDict" else "false"
    assert contents(same(lg, scenario))[-1] == f'Ada: [{is_dict}, "Ada", 3, true]'


@pytest.mark.parametrize("key", ["llm_input_messages", "messages"])
def test_a_hook_trims_what_the_model_sees(lg, key):
    def scenario(lg):
        cleared = [RemoveMessage(lg.REMOVE_ALL_MESSAGES)] if key == "messages" else []
        agent = lg.create_react_agent(
            echo(), [], pre_model_hook=lambda state: {key: [*cleared, HumanMessage("short")]}
        )
        return lg.run(agent, QUESTION)

    assert contents(same(lg, scenario)) == ["short" if key == "messages" else "go", "short"]


@pytest.mark.parametrize(("refused", "expected"), [(1, "no; 4"), (2, "no; no")])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_calls_that_a_hook_has_answered_are_not_run(lg, version, refused, expected):
    def refuse(state):
        calls = state["messages"][-1].tool_calls[:refused]
        return {"messages": [ToolMessage("no", tool_call_id=c["id"]) for c in calls]}

    def scenario(lg):
        return lg.run(
            lg.create_react_agent(model(), [double], post_model_hook=refuse, version=version),
            QUESTION,
        )

    # LangGraph's "v1" cannot have this hook.
    assert contents(same(lg, scenario) if version == "v2" else scenario(lg))[-1] == expected


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_person_edits_a_call_before_it_runs(lg, version):
    def scenario(lg):
        agent = lg.create_react_agent(
            model(),
            [double],
            version=version,
            interrupt_before=["tools"],
            checkpointer=lg.InMemorySaver(),
        )
        asked = lg.run(agent, QUESTION, THREAD)["messages"][-1].model_copy(deep=True)
        asked.tool_calls[0]["args"]["n"] = 50
        agent.update_state(THREAD, {"messages": [asked]})
        return agent.get_state(THREAD).next, lg.run(agent, None, THREAD)

    assert contents(same(lg, scenario)[1])[-1] == "100; 4"


def test_an_unanswered_call_in_the_history_is_named():
    with pytest.raises(ValueError, match=r"double \(c0\)"):
        create_react_agent(model(), [double]).invoke(asking(("double", {"n": 1})))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": model().bind_tools([direct])}, ValueError, r"'direct'.*'double'"),
        ({"model": 3}, TypeError, "model cannot be 3"),
        ({"tools": double}, TypeError, "list of tools"),
        ({"prompt": 3}, ValueError, "prompt cannot be 3"),
        ({"version": "v3"}, ValueError, "no version 'v3'"),
        ({"state_schema": Verdict}, ValueError, "lacks 'messages', 'remaining_steps'"),
        ({"state_modifier": "x"}, TypeError, "as prompt="),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        create_react_agent(**{"model": model(), "tools": [double], **options})


@pytest.mark.parametrize(("as_node", "last"), [("tools", "no; no"), (None, "no")])
def test_a_person_answers_in_the_tools_place(lg, as_node, last):
    def scenario(lg):
        agent = lg.create_react_agent(
            model(), [double], interrupt_before=["tools"], checkpointer=lg.InMemorySaver()
        )
        calls = lg.run(agent, QUESTION, THREAD)["messages"][-1].tool_calls
        answers = [ToolMessage("no", tool_call_id=c["id"]) for c in calls]
        agent.update_state(THREAD, {"messages": answers}, as_node=as_node)
        return lg.run(agent, None, THREAD)

    assert contents(same(lg, scenario))[-1] == last


@pytest.mark.parametrize("hook", [None, lambda state: {"llm_input_messages": state.messages}])
def test_a_dataclass_state(lg, hook):
    @dataclass(frozen=True)
    class State:
        messages: Annotated[list, lg.add_messages]
        remaining_steps: lg.RemainingSteps = 25

    agent = create_react_agent(model(), [double], state_schema=State, pre_model_hook=hook)
    assert contents(lg.run(agent, QUESTION))[-1] == "2; 4"


def test_the_old_name_of_the_context_schema_still_works():
    @dataclass
    class Context:
        reply: str

    with pytest.warns(DeprecationWarning, match="context_schema"):
        agent = create_react_agent(
            lambda _, run: model(run.context.reply), [], config_schema=Context
        )
    assert contents(agent.invoke(QUESTION, context={"reply": "Hi"}))[-1] == "Hi"
