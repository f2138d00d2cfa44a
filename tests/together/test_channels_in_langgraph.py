"""State classes that are annotated with `lgkit.channels`, in graphs and agents of LangGraph."""

import operator
import subprocess
import sys
from typing import Annotated, NotRequired, TypedDict

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

from lgkit import channels
from lgkit.graph import MessagesState
from lgkit.managed import RemainingSteps
from tests.compat.runtimes import THREAD, Api

agents = pytest.importorskip("langchain.agents")
original = Api("langgraph")


def extend(current, writes):
    return [*current, *(item for write in writes for item in write)]


@pytest.mark.parametrize("given_to", ["agent", "middleware"])
@pytest.mark.parametrize("saver", ["langgraph", "lgkit"])
def test_an_agent_runs_lgkits_annotations(given_to, saver):
    from langchain.agents.middleware import AgentMiddleware
    from langchain.agents.middleware.types import PrivateStateAttr

    class State(MessagesState):
        seen: NotRequired[Annotated[list, channels.Topic(str, accumulate=True)]]
        flash: NotRequired[Annotated[str, channels.EphemeralValue, PrivateStateAttr]]
        calls: NotRequired[Annotated[int, channels.UntrackedValue, PrivateStateAttr]]
        total: Annotated[int, channels.BinaryOperatorAggregate(int, operator.add)]
        trail: Annotated[list, channels.DeltaChannel(extend)]

    class Counter(AgentMiddleware):
        if given_to == "middleware":
            state_schema = State

        def before_model(self, state, runtime):
            return {"flash": "on", "calls": state.get("calls", 0) + 1, "total": 1, "trail": ["t"]}

        def after_model(self, state, runtime):
            return {"seen": f"{state.get('flash')} {state['calls']}"}

    agent = agents.create_agent(
        GenericFakeChatModel(messages=iter(["one", "two"])),
        middleware=[Counter()],
        state_schema=State if given_to == "agent" else None,
        checkpointer=Api(saver).InMemorySaver(),
    )
    agent.invoke({"messages": ["a"]}, THREAD)
    result = agent.invoke({"messages": ["b"]}, THREAD)
    assert [message.content for message in result.pop("messages")] == ["a", "one", "b", "two"]
    assert result == {"seen": ["None 1", "None 1"], "total": 2, "trail": ["t", "t"]}
    assert "seen" in agent.get_input_jsonschema()["properties"]
    assert "model" in agent.get_graph().nodes


def test_an_agent_counts_lgkits_remaining_steps():
    from langchain.agents.middleware import before_model
    from langchain.agents.middleware.types import PrivateStateAttr

    class State(MessagesState):
        left: Annotated[int, PrivateStateAttr, *RemainingSteps.__metadata__]

    seen = []
    look = before_model(state_schema=State)(lambda state, runtime: seen.append(state["left"]))
    agent = agents.create_agent(GenericFakeChatModel(messages=iter(["one"])), middleware=[look])
    agent.invoke({"messages": ["a"]}, {"recursion_limit": 9})
    assert seen == [8]


def test_either_librarys_channel_may_stand_in_each_schema():
    ours, theirs = (
        TypedDict("State", {"v": Annotated[list, module.Topic(str, accumulate=True)]})
        for module in (channels, original.module("channels"))
    )
    for lg in (original, Api("lgkit")):
        for state, output in [(ours, theirs), (theirs, ours)]:
            builder = lg.StateGraph(state, output_schema=output).add_node("a", lambda s: {"v": "a"})
            assert builder.set_entry_point("a").compile().invoke({"v": "in"}) == {"v": ["in", "a"]}


def test_langgraph_refuses_a_channel_of_ones_own_that_inherits_from_lgkits():
    class Doubled(channels.LastValue):
        def get(self):
            return 2 * super().get()

    class Counter(channels.BaseChannel):
        pass

    for mark in (Doubled, Doubled(int), Counter, Counter(int)):
        with pytest.raises(TypeError, match=r"'v' is annotated with .* from langgraph\.channels"):
            original.StateGraph(TypedDict("State", {"v": Annotated[int, mark]}))


def test_langgraph_may_be_imported_after_the_state_class_is_defined():
    code = """if True:
        from typing import Annotated, TypedDict
        from lgkit.channels import EphemeralValue, Topic
        from lgkit.managed import RemainingSteps
        class State(TypedDict):
            flash: Annotated[int, EphemeralValue]
            seen: Annotated[list, Topic(int, accumulate=True)]
            left: RemainingSteps
        from langgraph.graph import StateGraph
        builder = StateGraph(State).add_node("a", lambda s: {"seen": s["left"]})
        graph = builder.set_entry_point("a").compile()
        assert graph.invoke({"flash": 1, "seen": 0}, {"recursion_limit": 5}) == {"seen": [0, 4]}
    """
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
