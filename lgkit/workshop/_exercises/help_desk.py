"""Lesson 10: the capstone's change requests."""

import re
from contextlib import suppress
from typing import Any, TypedDict

from lgkit.checkpoint.memory import InMemorySaver
from lgkit.types import Command, interrupt
from lgkit.workshop._report import Point
from lgkit.workshop._trial import (
    Outcome,
    Points,
    Trial,
    alone,
    attempt,
    every,
    exercise,
    returns,
    same,
    thread,
)


class _Claim(TypedDict):
    amount: int
    paid: int
    answer: str


@exercise(
    "10.1", "Ask in a loop, as in exercise 6.3, until the answer is a sum. Then min() caps it."
)
def partial_refunds(node: Any) -> Points:
    trial = Trial(alone(_Claim, "refund", node))

    def claim_for(amount: int) -> Outcome:
        return trial.start({"amount": amount, "paid": 0, "answer": ""})

    def answered(*answers: object) -> Outcome:
        run = claim_for(899)
        for answer in answers:
            run = trial.answer(answer)
        return run

    def tells(run: Outcome, paid: int) -> Point:
        said = str(run.state["answer"])
        told = str(paid) in re.findall(r"\d+", said) if paid else bool(said)
        return Point(told, f"a refund of {paid} is explained", f"It says {said!r}.", run.look)

    for amount in (1, 120, 500):
        yield claim_for(amount).has(f"{amount} is paid at once", paid=amount)
    for amount in (501, 899):
        yield claim_for(amount).asks(f"{amount} waits for the manager")
    for answer, paid in [(700, 700), (1, 1), (0, 0), (899, 899), (5000, 899)]:
        yield answered(answer).has(f"Of 899, the answer {answer} pays {paid}", paid=paid)
    no_sums = (True, False, "no", -1, 2.5)
    again = (answered(each).asks(f"After {each!r} it asks again") for each in no_sums)
    yield every("An answer that is no sum is not taken for one", again)
    yield answered("no", True, 300).has("A sum after two such answers is paid", paid=300)
    endings = [(claim_for(120), 120), (answered(300), 300), (answered(5000), 899), (answered(0), 0)]
    claim = "The customer gets an answer, with the sum if one was paid"
    yield every(claim, (tells(*ending) for ending in endings))


@exercise("10.2", "Look for the two words first. Otherwise do what by_intent does.")
def ask_for_a_person(router: Any) -> Points:
    def goes(question: str, intent: str, node: str) -> Point:
        state = {"question": question, "intent": intent}
        return returns(f"{question!r}, about {intent}, goes to {node}", router, state, node)

    yield goes("Get me a PERSON.", "advice", "human")
    yield goes("转人工", "advice", "human")
    yield goes("Refund 120, or get me a person.", "refund", "human")
    yield goes("Where is my parcel?", "delivery", "delivery")
    intents = ("refund", "delivery", "advice")
    wishes = (goes(q, i, "human") for q in ("Person, please", "人工客服在吗") for i in intents)
    yield every("The wish counts whatever the intent", wishes)
    others = (goes(q, i, i) for q in ("Get me the price.", "收件人的工号") for i in intents)
    yield every("Without it, the intent decides", others)


def _decide(state: _Claim) -> None:
    if state["amount"] < 0:
        raise ConnectionError("The bank is down.")
    if state["amount"] > 500:
        interrupt(f"Refund {state['amount']}?")


@exercise("10.3", "A snapshot has `interrupts` as well as `next`. Each interrupt has a `value`.")
def managers_inbox(inbox: Any) -> Points:
    desk = alone(_Claim, "refund", _decide).compile(checkpointer=InMemorySaver())
    for name, amount in {"ann": 899, "bo": 20, "cy": 700, "di": 600, "failed": -1}.items():
        with suppress(ConnectionError):
            desk.invoke({"amount": amount}, thread(name))
    desk.invoke(Command(resume=True), thread("di"))
    look = "display desk.get_state(config) for a paused thread"
    waiting = {"ann": "Refund 899?", "cy": "Refund 700?"}
    for claim, threads, wanted in [
        ("Open questions are listed", ["ann", "bo", "cy"], waiting),
        ("Answered and unused threads are not", ["di", "new"], {}),
        ("Nor is a thread whose node failed", ["failed"], {}),
        ("A question stays open until it is answered", ["new", "cy", "ann"], waiting),
    ]:
        yield same(claim, attempt(inbox, desk, threads, look=look), wanted, look)
