"""Lessons 10 and 11: the capstone's change requests, and the bug hunt's five faults."""

from contextlib import suppress
from typing import Any, TypedDict

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.graph import START, StateGraph
from lgkit.types import Command, interrupt
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, Trial, exercise, returns, same, thread

_LARGE_REFUND = {"question": "Please refund 899."}
_PARCEL = {"question": "Where is my parcel?"}
_CABLE = {"question": "Which cable?"}


class _Claim(TypedDict):
    amount: int
    paid: int
    answer: str


@exercise("10.1", "interrupt returns the manager's sum. min() caps it.")
def partial_refunds(node: Any) -> Points:
    trial = Trial(StateGraph(_Claim).add_node("refund", node).add_edge(START, "refund"))
    yield trial.start({"amount": 120}).has("120 is paid at once", paid=120)
    yield trial.start({"amount": 899}).asks("899 waits for the manager")
    for answer, paid in [(300, 300), (0, 0), (5000, 899)]:
        trial.start({"amount": 899, "paid": 0})
        run = trial.answer(answer)
        yield run.has(f"The answer {answer} pays {paid}", paid=paid)
    told = bool(run.state.get("answer"))
    yield Point(told, "The customer gets an answer", "The node wrote none.", run.look)


@exercise("10.2", "Look for the two words first. Otherwise do what by_intent does.")
def ask_for_a_person(router: Any) -> Points:
    for question, intent, node in [
        ("Get me a PERSON.", "advice", "human"),
        ("转人工", "advice", "human"),
        ("Refund 120, or get me a person.", "refund", "human"),
        ("Where is my parcel?", "delivery", "delivery"),
    ]:
        state = {"question": question, "intent": intent}
        yield returns(f"{question!r} goes to {node}", router, state, node)


def _decide(state: _Claim) -> None:
    if state["amount"] < 0:
        raise ConnectionError("The bank is down.")
    if state["amount"] > 500:
        interrupt(f"Refund {state['amount']}?")


@exercise("10.3", "A snapshot has `interrupts` as well as `next`. Each interrupt has a `value`.")
def managers_inbox(inbox: Any) -> Points:
    builder = StateGraph(_Claim).add_node("refund", _decide).add_edge(START, "refund")
    desk = builder.compile(checkpointer=InMemorySaver())
    for name, amount in {"ann": 899, "bo": 20, "cy": 700, "di": 600, "failed": -1}.items():
        with suppress(ConnectionError):
            desk.invoke({"amount": amount}, thread(name))
    desk.invoke(Command(resume=True), thread("di"))
    look = "display desk.get_state(config) for a paused thread"
    waiting = {"ann": "Refund 899?", "cy": "Refund 700?"}
    yield same("Open questions are listed", inbox(desk, ["ann", "bo", "cy"]), waiting, look)
    yield same("Answered and unused threads are not", inbox(desk, ["di", "new"]), {}, look)
    yield same("Nor is a thread whose node failed", inbox(desk, ["failed"]), {}, look)


@exercise("11.1", "rewrite adds to a counter that nobody started. Which node begins each ticket?")
def counter_never_started(graph: Any) -> Points:
    trial = Trial(graph)
    yield trial.start(_PARCEL, "mei").has("A poor answer is rewritten once", retries=1)
    run = trial.start({"question": "Which phone?"}, "mei")
    claim = "The next ticket starts with no retries"
    yield run.same(claim, run.state.get("retries") or 0, 0)


@exercise("11.2", 'back_to_desk reads a key "desk". Does the state have one? Which key names it?')
def rewrite_is_refunded(graph: Any) -> Points:
    trial = Trial(graph)
    for ticket, desk in [(_PARCEL, "delivery"), (_CABLE, "advice")]:
        route = ("open_ticket", desk, "review", "rewrite", desk, "review")
        yield trial.start(ticket).took(f"A poor {desk} answer goes back to {desk}", *route)


@exercise("11.3", "In pick_desk, `approved` has three meanings: None, True and False.")
def refusal_asks_again(graph: Any) -> Points:
    trial = Trial(graph)
    yield trial.start(_LARGE_REFUND).asks("A large refund asks")
    run = trial.answer(False)
    yield run.took("A refusal leads to decline", "approval", "decline")
    yield run.has("Nothing is paid", payments=[])
    trial.start(_LARGE_REFUND)
    yield trial.answer(True).has("An approved refund is still paid", payments=[899])


@exercise("11.4", 'open_ticket must reset `approved`, to the value that means "not asked yet".')
def approval_outlives_ticket(graph: Any) -> Points:
    trial = Trial(graph)
    for first, word in [(True, "an approval"), (False, "a refusal")]:
        trial.start({"question": "Please refund 600."}, word)
        trial.answer(first)
        run = trial.start({"question": "Please refund 5000."}, word)
        yield run.asks(f"After {word}, the next large refund asks")
    yield trial.start(_PARCEL).has("Rewrites still work", retries=1)


@exercise("11.5", "Compare the keys that human returns with those of Ticket, letter by letter.")
def key_that_state_lacks(graph: Any) -> Points:
    trial = Trial(graph)
    run = trial.start({"question": "Does the warranty cover rain?"})
    yield run.has("A hopeless ticket is escalated", escalated=True)
    yield run.has("The customer is told", answer="A colleague will call you today.")
    yield trial.start({"question": "Which phone?"}).has("An easy one is not", escalated=False)
