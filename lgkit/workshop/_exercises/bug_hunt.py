"""Lesson 11: the bug hunt's five faults.

A mend may change any function of the desk. So each check tries its own fault, then those before it,
and then all that the desk got right from the start.
"""

import warnings
from collections.abc import Callable
from typing import Any

from lgkit.workshop._trial import Points, Trial, every, exercise

_PARCEL = {"question": "Where is my parcel?"}
_CABLE = {"question": "Which cable?"}
_PHONE = {"question": "Which phone?"}
_WARRANTY = {"question": "Does the warranty cover rain?"}


def _refund(amount: int) -> dict[str, str]:
    return {"question": f"Please refund {amount}."}


def _never_broken(trial: Trial) -> Points:
    for amount in (120, 500):
        run = trial.start(_refund(amount))
        yield run.has(f"{amount} is refunded with no question", payments=[amount], escalated=False)
    for yes in (True, "yes"):
        yield trial.start(_refund(501)).asks("a refund of 501 asks")
        run = trial.answer(yes)
        yield run.has(f"after {yes!r} it is paid", payments=[501], escalated=False)
    run = trial.start({"question": "Which phone is under 900?"})
    yield run.took("advice needs no approval", "open_ticket", "advice", "review")
    yield run.has("an easy ticket is not escalated", payments=[], escalated=False)


def _counter_starts(trial: Trial) -> Points:
    yield trial.start(_PARCEL, "mei").has("A poor answer is rewritten once", retries=1)
    run = trial.start(_PHONE, "mei")
    yield run.same("The next ticket starts with no retries", run.state.get("retries") or 0, 0)


def _rewrite_returns(trial: Trial) -> Points:
    for ticket, desk in [(_PARCEL, "delivery"), (_CABLE, "advice")]:
        route = ("open_ticket", desk, "review", "rewrite", desk, "review")
        yield trial.start(ticket).took(f"A poor {desk} answer goes back to {desk}", *route)
    trial.start(_PARCEL, "mei")
    run = trial.start(_WARRANTY, "mei")
    long_way = ("open_ticket", *["advice", "review", "rewrite"] * 3, "advice", "review", "human")
    yield run.took("A hopeless ticket gets its three rewrites, and then a person", *long_way)


def _refusal_declines(trial: Trial) -> Points:
    for no in (False, "no"):
        yield trial.start(_refund(899)).asks(f"A large refund asks, and the answer is {no!r}")
        run = trial.answer(no)
        yield run.took("That refusal leads to decline", "approval", "decline")
        yield run.same("Nothing is paid", run.state.get("payments"), [])


def _each_refund_asks(trial: Trial) -> Points:
    for first, word, payments in [(True, "an approval", [600]), (False, "a refusal", [5000])]:
        trial.start(_refund(600), word)
        trial.answer(first)
        yield trial.start(_refund(5000), word).asks(f"After {word}, the next large refund asks")
        yield trial.answer(not first).has("Its own answer decides it", payments=payments)
    trial.start(_refund(600), "small")
    trial.answer(False)
    run = trial.start(_refund(20), "small")
    yield run.has("After a refusal, a small refund is still paid", payments=[20])


def _escalates(trial: Trial) -> Points:
    run = trial.start(_WARRANTY, "mei")
    yield run.has("A hopeless ticket is escalated", escalated=True)
    yield run.has("The customer is told", answer="A colleague will call you today.")
    yield trial.start(_PHONE, "mei").has("The customer's next, easy one is not", escalated=False)
    for ticket, desk in [(_PARCEL, "delivery"), (_CABLE, "advice")]:
        yield trial.start(ticket).has(f"Nor is one that {desk} rewrote well", escalated=False)
    trial.start(_refund(899))
    yield trial.answer(False).has("Nor is a declined refund", escalated=False)


_MENDS: list[Callable[[Trial], Points]] = [
    _counter_starts,
    _rewrite_returns,
    _refusal_declines,
    _each_refund_asks,
    _escalates,
]


def _mended(graph: Any, mend: Callable[[Trial], Points]) -> Points:
    with warnings.catch_warnings():
        # The runtime warns of the last fault, which the learner is to find for themselves.
        warnings.filterwarnings("ignore", "Node 'human' returned the key 'escalate'")
        yield from mend(Trial(graph))
        for number, earlier in enumerate(_MENDS[: _MENDS.index(mend)], start=1):
            yield every(f"The mend of exercise 11.{number} holds", earlier(Trial(graph)))
        yield every("What worked before still works", _never_broken(Trial(graph)))


@exercise("11.1", "rewrite adds to a counter that nobody started. Which node begins each ticket?")
def counter_never_started(graph: Any) -> Points:
    return _mended(graph, _counter_starts)


@exercise("11.2", 'back_to_desk reads a key "desk". Does the state have one? Which key names it?')
def rewrite_is_refunded(graph: Any) -> Points:
    return _mended(graph, _rewrite_returns)


@exercise("11.3", "In pick_desk, `approved` has three meanings: None, True and False.")
def refusal_asks_again(graph: Any) -> Points:
    return _mended(graph, _refusal_declines)


@exercise("11.4", 'open_ticket must reset `approved`, to the value that means "not asked yet".')
def approval_outlives_ticket(graph: Any) -> Points:
    return _mended(graph, _each_refund_asks)


@exercise("11.5", "Compare the keys that human returns with those of Ticket, letter by letter.")
def key_that_state_lacks(graph: Any) -> Points:
    return _mended(graph, _escalates)
