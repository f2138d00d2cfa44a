"""Lesson 13: the calls inside an agent.

The checks' own agents are lgkit's, whose traces are like those of LangChain's. So every other
lesson's checks load without LangChain.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from lgkit._text import preview
from lgkit.graph import START, MessagesState, StateGraph
from lgkit.models import Chat, ScriptedChatModel, call
from lgkit.prebuilt import create_react_agent
from lgkit.types import interrupt
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, alone, attempt, debugged, exercise, on_branch, same


def track(order: str) -> str:
    """Return where an order's parcel is."""
    if order == "secret":
        interrupt("May I look?")
    return {"A17": "Oslo"}[order]


def _break_down(_: object) -> None:
    raise ConnectionError("The server is down.")


def _tracker(order: str) -> Any:
    model = ScriptedChatModel([call(track, order=order), "{result}"])
    return create_react_agent(model, [track], name="tracker")


def _desk(*colleagues: Any) -> Any:
    """Return an agent that asks each colleague in turn, and swallows their errors."""

    def ask(number: int) -> str:
        """Ask a colleague."""
        try:
            return str(colleagues[number].invoke({"messages": "Where?"})["messages"][-1].text)
        except (KeyError, ConnectionError):
            return "No news."

    plan = [call(ask, number=number) for number in range(len(colleagues))]
    return create_react_agent(ScriptedChatModel([*plan, "Done."]), [ask], name="desk")


@cache
def _traces() -> list[tuple[str, Any, list[str]]]:
    """Return each claim with its trace, and the names of the calls whose failure is a cause."""
    mute = create_react_agent(ScriptedChatModel(_break_down), [], name="mute")
    broken = alone(MessagesState, "work", _break_down).compile(name="broken")
    late = StateGraph(MessagesState).add_sequence(
        [("look", _tracker("A17")), ("work", _break_down)]
    )
    fails_late = late.add_edge(START, "look").compile(name="late")
    good, bad = _tracker("A17"), _tracker("#A17")
    return [
        (claim, debugged(_desk(*colleagues), {"messages": "Where is it?"}).trace(), names)
        for claim, colleagues, names in [
            ("A tool's error is its own, and not its agent's", [good, bad], ["track"]),
            ("With no failure, the list is empty", [good], []),
            ("Each of several causes is there", [bad, _desk(bad), mute], ["track", "scripted"]),
            ("An agent whose own node failed is a cause", [broken], ["broken"]),
            ("So is one that failed after calls that went well", [fails_late], ["late"]),
            ("A question is no failure", [_tracker("secret")], []),
        ]
    ]


@exercise("13.1", "Keep the failed rows. Then leave out each one that is the parent of another.")
def innermost_failures(causes: Any) -> Points:
    look = 'call it with the trace above, and show trace[["parent", "name", "status"]]'
    for claim, trace, names in _traces():
        wanted = trace.index[trace["name"].isin(names) & (trace["status"] == "failed")]
        got = attempt(causes, trace.copy(), look=look)
        if not isinstance(got, list):
            yield Point(False, "It returns a list", f"It returned {preview(got, limit=200)}.", look)
            return
        # An id alone would tell the learner nothing.
        label = {id: f"{name} ({id})" for id, name in trace["name"].items()}
        found, right = (sorted(label.get(str(id), str(id)) for id in ids) for ids in (got, wanted))
        yield same(claim, found, right, look)


def _obedient(asked: list[str]) -> Callable[[Chat], object]:
    """Return a script that tracks the last word of its system prompt, unless that is "Chat."."""

    def reply(chat: Chat) -> object:
        asked.append(chat.system)
        return (
            "Is it A17?" if chat.system == "Chat." else call(track, order=chat.system.split()[-1])
        )

    return reply


@exercise("13.2", "Loop as the cell above does, and return early. tool_calls may be empty.")
def first_prompt_that_works(first_good_prompt: Any) -> Points:
    asked: list[str] = []
    agent = create_react_agent(ScriptedChatModel(_obedient(asked)), [track], prompt="Chat.")
    debugger = debugged(agent, {"messages": "Where is my parcel?"})
    model_call = debugger.call(debugger.trace().index[0])
    look = "print the tool_calls of each reply"
    for claim, prompts, order, wanted, requests in [
        ("A prompt that works is found", ["Try #A17", "Try A17"], "A17", "Try A17", 2),
        ("Of two that work, it is the first", ["Use B42", "Try B42", "A17"], "B42", "Use B42", 1),
        ("A reply with no call is passed over", ["Chat.", "Try A17"], "A17", "Try A17", 2),
        ("If none works, it is None", ["Try B42", "A17 or A170", "Chat."], "A17", None, 3),
        ("So it is with no prompts", [], "A17", None, 0),
    ]:
        asked.clear()
        got = attempt(first_good_prompt, model_call, prompts, order, look=look)
        found = {"prompt": got, "requests": len(asked)}
        yield same(claim, found, {"prompt": wanted, "requests": requests}, look)


def _results(debugger: Any, tool: str) -> list[tuple[object, bool]]:
    """Return what each call of a tool gave on the cursor's branch, and whether that was reused."""
    rows = debugger.trace().query("name == @tool")
    return [(getattr(row.output, "text", row.output), row.reused) for row in rows.itertuples()]


@exercise("13.3", 'Follow the cell with tools={"refund": "once"}, but fork at the row of track.')
def fork_and_pay_once(case: Any, payments: Any) -> Points:
    look = "show case, and open the Calls tab on each branch"
    branches = list(getattr(case, "branches", ()))
    yield Point("found" in branches, "case has a branch found", f"It has {branches}.", look)
    if "found" not in branches:
        return
    refunded = "We have refunded 45."
    with on_branch(case, "main"):
        yield same(
            "On main, the refund is made", _results(case, "refund"), [(refunded, False)], look
        )
        yield same("main has run to the end", case.status, "done", look)
    with on_branch(case, "found"):
        given = _results(case, "track")
        yield same("On found, the fork gives track's result", given, [("in Bergen", True)], look)
        again = _results(case, "refund")
        yield same("The refund there comes from the record", again, [(refunded, True)], look)
        said = case.state["messages"][-1].text if case.status == "done" else case.status
        wanted = f"Your parcel is in Bergen. {refunded}"
        yield same("found has run to the end, and the customer is told", said, wanted, look)
    yield same("The customer is paid once", list(payments), [45], "the tools= of your debugger")
