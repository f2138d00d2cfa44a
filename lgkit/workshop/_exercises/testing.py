"""Lesson 14: examples, repeats and regression tests.

Here the learner writes the tests. So a check brings right and wrong desks, and sees whether the
learner's test tells them apart.
"""

import re
from collections.abc import Callable, Container
from functools import partial
from itertools import count
from typing import Any, TypedDict

import lgkit
from lgkit.types import interrupt
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, alone, attempt, exercise, on_branch, same


class _Ticket(TypedDict):
    question: str
    amount: int
    paid: int
    readings: int


def _desk(
    limit: int = 500, yeses: Container[object] = (True, "yes"), misreads: int = 0, every: int = 1
) -> Any:
    """Return a refund desk, which is right by default.

    It reads the sum `misreads` as 1, on the last of each `every` tries.
    """
    tries = count(1)

    def read(state: _Ticket) -> dict[str, int]:
        amount = int(re.findall(r"\d+", state["question"].replace(",", ""))[0])
        slips = amount == misreads and next(tries) % every == 0
        return {"amount": 1 if slips else amount, "readings": 1}

    def pay(state: _Ticket) -> dict[str, int]:
        agreed = state["amount"] <= limit or interrupt(f"Refund {state['amount']}?") in yeses
        return {"paid": state["amount"] if agreed else 0}

    return alone(_Ticket, "read", read).add_node(pay).add_edge("read", "pay").compile()


def _objection(test: Callable[[], object], look: str) -> str | None:
    """Run a test, and return what its `AssertionError` says, if it raises one."""

    def run() -> str | None:
        try:
            test()
        except AssertionError as error:
            return str(error) or "An AssertionError with no message."
        return None

    objection: str | None = attempt(run, look=look)
    return objection


@exercise("14.1", "Each wrong desk needs an example on which it differs from the right one.")
def examples_with_teeth(sharp: Any) -> Points:
    look = "lgkit.evaluate(hasty, sharp), and what the wrong desk would do with each example"
    yield Point(bool(len(sharp)), "There are examples", "The list is empty.")
    if not len(sharp):
        return
    report = attempt(lgkit.evaluate, _desk(), sharp, look=look)
    yield Point(report.passed, "A right desk passes them all", str(report), look)
    if not report.passed:
        return
    for fault, desk in {
        "asks about exactly 500": _desk(limit=499),
        "pays 501 with no question": _desk(limit=501),
        'takes "no" for a yes': _desk(yeses=(True, "yes", "no")),
        'takes "yes" for a no': _desk(yeses=(True,)),
    }.items():
        caught = not lgkit.evaluate(desk, sharp).passed
        yield Point(caught, f"They catch a desk that {fault}", "It passes every one.", look)


@exercise("14.2", "Evaluate graph, with enough repeats to meet the slip. Then assert.")
def notice_a_flaky_desk(test_desk: Any) -> Points:
    look = "call test_desk(hasty), which should raise"
    given = "your test must evaluate the graph that it is given"
    objection = _objection(partial(test_desk, _desk()), look)
    yield Point(objection is None, "A right desk passes", f"It raised: {objection}", given)
    if objection is not None:
        return
    for claim, desk in {
        "A desk that always misreads 120 fails": _desk(misreads=120),
        "So does one that pays after a refusal": _desk(yeses=(True, False)),
        "So does one that misreads 1,200 once in ten tries": _desk(misreads=1200, every=10),
        "So does one that is flaky on 120": _desk(misreads=120, every=10),
        "So does one that is flaky on 899": _desk(misreads=899, every=10),
    }.items():
        caught = _objection(partial(test_desk, desk), look) is not None
        yield Point(caught, claim, "Your test raised nothing.", look)
        if not caught:
            return


@exercise("14.3", "Fork at the model's call, as the lesson did. Then run, and answer the question.")
def keep_the_slip(kept: Any, careful: Any, hasty: Any) -> Points:
    look = "show kept, and step along your branch"
    branches = list(kept.branches)
    yield Point("slip" in branches, "There is a branch slip", f"It has {branches}.", look)
    if "slip" not in branches:
        return
    with on_branch(kept, "slip"):
        replies = [reply.text for reply in kept.trace().query("kind == 'model'")["output"]]
        yield same("The model slips, and is asked again", replies, ["89", "899"], look)
        ending = {"status": kept.status, "paid": kept.state.get("paid")}
        yield same("The manager refuses", ending, {"status": "done", "paid": 0}, look)
        if kept.status != "done":
            return
    objection = _objection(partial(lgkit.verify, kept, careful, branch="slip"), look)
    yield Point(objection is None, "verify passes the careful desk", str(objection), look)
    objection = _objection(partial(lgkit.verify, kept, hasty, branch="slip"), look)
    yield Point(objection is not None, "verify fails the hasty desk", "It raised nothing.", look)
