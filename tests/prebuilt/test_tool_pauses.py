"""Tools that ask a person: each answer reaches the call that asked, and nothing runs twice."""

import threading

import pytest
from langchain_core.messages import ToolMessage
from pydantic import BaseModel, ValidationError

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.checkpoint.sqlite import SqliteSaver
from lgkit.models import ScriptedChatModel, call
from lgkit.prebuilt import ToolNode, ToolRuntime, create_react_agent
from lgkit.types import Command, interrupt
from tests.prebuilt.both import THREAD, asking, contents


def confirm(action: str) -> str:
    """Ask before acting."""
    return f"{action}={interrupt(action)}"


def questions(result):
    return {question.value: question.id for question in result.get("__interrupt__", ())}


BOTH = (("confirm", {"action": "refund"}), ("confirm", {"action": "erase"}))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"handle_tool_errors": True},
        {"handle_tool_errors": True, "wrap_tool_call": lambda r, run: run(r)},
    ],
)
def test_each_tool_gets_its_own_answer_whichever_asks_first(lg, options):
    first, gone_ahead = ["refund"], threading.Event()

    def racing(action: str) -> str:
        """Ask before acting."""
        if action != first[0]:
            assert gone_ahead.wait(20)
        try:
            return confirm(action)
        finally:
            gone_ahead.set()

    graph = lg.line(ToolNode([racing], **options), checkpointer=InMemorySaver())
    asked = questions(lg.run(graph, asking(*[("racing", args) for _, args in BOTH]), THREAD))
    first[0] = "erase"
    gone_ahead.clear()
    result = lg.run(graph, Command(resume={asked["refund"]: "yes", asked["erase"]: "no"}), THREAD)
    assert contents(result)[1:] == ["refund=yes", "erase=no"]


def test_a_finished_tool_is_not_run_again_even_after_a_restart(lg, tmp_path):
    charges = []

    def charge(runtime: ToolRuntime):
        """Charge the card."""
        charges.append(runtime.tool_call_id)
        return Command(
            update={"messages": [{"role": "tool", "content": "paid", "tool_call_id": "c0"}]}
        )

    def run(given):
        with SqliteSaver.from_conn_string(str(tmp_path / "history.db")) as saver:
            return lg.run(lg.line(ToolNode([charge, confirm]), checkpointer=saver), given, THREAD)

    asked = questions(run(asking(("charge", {}), *BOTH)))
    assert list(questions(run(Command(resume={asked["erase"]: "no"})))) == ["refund"]
    assert contents(run(Command(resume="yes")))[1:] == ["paid", "refund=yes", "erase=no"]
    assert charges == ["c0"]


def test_tools_that_ask_twice(lg):
    def twice(action: str):
        """Ask twice."""
        return confirm(action) + confirm(f" {action} again")

    graph = lg.line(ToolNode([twice]), checkpointer=InMemorySaver())
    result = lg.run(graph, asking(("twice", {"action": "a"}), ("twice", {"action": "b"})), THREAD)
    for _ in range(2):
        answers = {id: text.strip().upper() for text, id in questions(result).items()}
        result = lg.run(graph, Command(resume=answers), THREAD)
    assert contents(result)[1:] == ["a=A a again=A AGAIN", "b=B b again=B AGAIN"]


def test_a_wrapper_may_ask(lg):
    def guard(request, execute):
        interrupt(request.tool_call["args"]["action"] + "?")
        return execute(request)

    def act(action: str):
        """Act."""
        return action

    graph = lg.line(ToolNode([act], wrap_tool_call=guard), checkpointer=InMemorySaver())
    asked = questions(
        lg.run(graph, asking(("act", {"action": "a"}), ("act", {"action": "b"})), THREAD)
    )
    assert sorted(asked) == ["a?", "b?"]
    result = lg.run(graph, Command(resume=dict.fromkeys(asked.values(), True)), THREAD)
    assert contents(result)[1:] == ["a", "b"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_agents_called_as_parallel_tools_keep_their_own_pauses(lg, version):
    clerk = create_react_agent(ScriptedChatModel(call(confirm, action="{question}")), [confirm])

    def delegate(action: str):
        """Delegate."""
        return contents(clerk.invoke({"messages": action}))[-1]

    model = ScriptedChatModel(call(delegate, action="refund") + call(delegate, action="erase"))
    boss = create_react_agent(model, [delegate], version=version, checkpointer=InMemorySaver())
    asked = questions(lg.run(boss, {"messages": "go"}, THREAD))
    result = lg.run(boss, Command(resume={asked["erase"]: "no", asked["refund"]: "yes"}), THREAD)
    assert contents(result)[-1] == "refund=yes; erase=no"


@pytest.mark.parametrize("options", [{}, {"handle_tool_errors": True}])
def test_a_bad_answer_goes_back_to_the_person_and_not_to_the_model(lg, options):
    class Amount(BaseModel):
        amount: int

    def how_much():
        """Ask."""
        return interrupt("How much?", response_schema=Amount).amount

    graph = lg.line(ToolNode([how_much], **options), checkpointer=InMemorySaver())
    lg.run(graph, asking(("how_much", {})), THREAD)
    with pytest.raises(ValidationError):
        lg.run(graph, Command(resume={"amount": "lots"}), THREAD)
    assert contents(lg.run(graph, Command(resume={"amount": 3}), THREAD))[-1] == "3"


def test_a_failing_tool_loses_no_history_and_can_be_tried_again(lg):
    failures = [ConnectionError("down")]

    def flaky():
        """Fail once."""
        if failures:
            raise failures.pop()
        return "up"

    graph = lg.line(ToolNode([flaky]), checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        lg.run(graph, asking(("flaky", {})), THREAD)
    assert contents(lg.run(graph, None, THREAD)) == ["", "up"]


def test_a_graph_inside_a_tool_can_command_the_outer_graph(lg):
    def leave(state):
        update = {"messages": [ToolMessage("left", tool_call_id="c0")]}
        return Command(graph=Command.PARENT, update=update)

    def nested():
        """Run a graph."""
        return lg.line(leave).invoke({"messages": []})

    def other():
        """Another."""
        return "kept"

    graph = lg.line(ToolNode([nested, other], handle_tool_errors=True))
    assert contents(lg.run(graph, asking(("nested", {}), ("other", {}))))[1:] == ["left", "kept"]
