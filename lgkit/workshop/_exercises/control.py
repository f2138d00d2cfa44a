"""Lessons 5 and 6: parallel work, and a person in the loop."""

from typing import Any

from lgkit.graph import START, StateGraph
from lgkit.workshop._report import Point
from lgkit.workshop._trial import Outcome, Points, Trial, every, exercise

_UNCLEAR = ("maybe", "other", "", "ok", "不行", "not yet", "yesterday's price was lower", 0, 250)


@exercise("5.1", "The reducer is called once for each write, with the result so far as `old`.")
def worst_risk(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({}).has("Of 2, 8 and 3, the state keeps 8", risk=8)
    yield trial.start({"risk": 9}).has("An earlier, higher risk is kept", risk=9)

    def keeps_highest(risks: tuple[int, ...]) -> Point:
        checks = StateGraph(trial.builder.state_schema)
        for name, risk in zip(("address", "card", "device"), risks, strict=True):
            checks.add_node(name, lambda state, risk=risk: {"risk": risk}).add_edge(START, name)
        return Trial(checks).start({}).has(f"of {risks}, it keeps {max(risks)}", risk=max(risks))

    others = [(0, 0, 0), (1, 2, 3), (3, 2, 1), (10, 9, 7), (4, 4, 0), (6, 5, 10)]
    yield every("Other risks work too", map(keeps_highest, others))


def _with_slow(builder: Any, slow: str) -> StateGraph:
    """Return a copy of the builder in which one node runs only when nothing else can."""
    copy = StateGraph(builder.state_schema)
    for name, node in builder.nodes.items():
        copy.add_node(name, node.action, defer=node.defer or name == slow)
    for source, target in [*builder.edges, *builder.waiting_edges]:
        copy.add_edge(source, target)
    for source, routers in builder.branches.items():
        for router in routers.values():
            copy.add_conditional_edges(source, router.action, router.path_map)
    return copy


@exercise("5.2", "Two edges leave START. The edge into ship starts from a list of two nodes.")
def ship_once(builder: Any) -> Points:
    trial = Trial(builder)
    run = trial.start({"done": []})
    done = run.state["done"]
    yield run.same("pick and charge start together", done[:2], ["charge", "pick"])
    yield run.same("ship runs once, after pack", done[2:], ["pack", "ship"])
    first = Trial(builder, interrupt_before="*").start({"done": []})
    yield first.same("Neither waits for the other", sorted(first.due), ["charge", "pick"])
    for claim, slow, route in [
        ("If the bank is slow, only ship waits", "charge", ["pick", "pack", "charge", "ship"]),
        ("If picking is slow, pack and ship wait", "pick", ["charge", "pick", "pack", "ship"]),
    ]:
        yield Trial(_with_slow(trial.builder, slow)).start({"done": []}).took(claim, *route)


@exercise("5.3", "A task sees only what its Send holds, so put the quantity in each one.")
def every_supplier(builder: Any) -> Points:
    trial = Trial(builder)
    run = trial.start({"suppliers": ["Acme", "Bolt", "Corex"], "quantity": 10})
    quotes = [(90, "Bolt"), (110, "Corex"), (120, "Acme")]
    yield run.same("Each supplier quotes", sorted(run.state["quotes"]), quotes)
    yield run.has("The cheapest is chosen", best="Bolt")
    run = trial.start({"suppliers": ["Corex"], "quantity": 2})
    yield run.has("Only the suppliers in the state are asked", quotes=[(22, "Corex")])


@exercise("6.1", 'Return early for a small order. Then test the answer with `in (True, "yes")`.')
def ask_when_it_matters(builder: Any) -> Points:
    trial = Trial(builder)

    def leads(answer: object, outcome: str) -> Point:
        trial.start({"amount": 501})
        return trial.answer(answer).has(f"After {answer!r} it is {outcome}", outcome=outcome)

    for amount in (20, 500):
        run = trial.start({"amount": amount})
        yield run.has(f"{amount} is ordered with no question", outcome="ordered")
    for amount in (501, 9000):
        yield trial.start({"amount": amount}).asks(f"{amount} waits for an answer")
    yield from (leads(answer, "ordered") for answer in (True, "yes"))
    yield from (leads(answer, "cancelled") for answer in (False, "no"))
    yield every("Any other answer cancels it", (leads(each, "cancelled") for each in _UNCLEAR))


@exercise("6.2", 'Ask first. Charge only on the path where the answer is `in (True, "yes")`.')
def charge_once(builder: Any, charges: Any) -> Points:
    trial = Trial(builder)

    def ask(amount: int) -> Outcome:
        charges.clear()
        return trial.start({"amount": amount})

    def settles(answer: object, amount: int, outcome: str) -> Point:
        ask(amount)
        run = trial.answer(answer)
        charged = [amount] if outcome == "paid" else []
        claim = f"After {answer!r} the charges are {charged}, and it is {outcome}"
        got = {"charges": list(charges), "outcome": run.state.get("outcome")}
        return run.same(claim, got, {"charges": charged, "outcome": outcome})

    run = ask(40)
    yield run.asks("It asks")
    yield run.same("Nothing is charged before the answer", list(charges), [])
    # The learner chooses which of the two is a yes. The other must then be a clean no.
    agreed = [yes for yes in (True, "yes") if not settles(yes, 40, "cancelled").passed]
    paid = (settles(yes, amount, "paid") for yes in agreed or [True] for amount in (40, 900))
    yield every("A yes charges the amount once, and it is paid", paid)
    yield from (settles(no, 40, "cancelled") for no in (False, "no"))
    yield every("Any other answer cancels it", (settles(no, 40, "cancelled") for no in _UNCLEAR))


@exercise(
    "6.3",
    "Call interrupt inside `while True:`, and return once the answer is good. "
    "`type(answer) is int` is false for True.",
)
def ask_until_valid(builder: Any) -> Points:
    trial = Trial(builder)

    def refuses(amount: int, *answers: object) -> Points:
        trial.start({"amount": amount})
        for answer in answers:
            yield trial.answer(answer).asks(f"After {answer!r} it asks again")

    def accepts(amount: int, answer: int) -> Point:
        trial.start({"amount": amount})
        return trial.answer(answer).has(f"Of {amount}, {answer} is accepted", amount=answer)

    yield trial.start({"amount": 300}).asks("It asks")
    for answer in ("a lot", 301, 0, -5, 2.5, True, False):
        yield from refuses(300, answer)
    patient = every("It keeps asking", refuses(20, 21, "", 250, "no", 0, 0, 99))
    yield patient
    if patient.passed:
        yield trial.answer(15).has("A good answer after bad ones is accepted", amount=15)
    yield from (accepts(*case) for case in [(300, 1), (300, 300), (900, 750)])
