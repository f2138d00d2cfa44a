"""Lessons 5 and 6: parallel work, and a person in the loop."""

from typing import Any

from lgkit.workshop._trial import Points, Trial, exercise


@exercise("5.1", "The reducer is called once for each write, with the result so far as `old`.")
def worst_risk(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({}).has("Of 2, 8 and 3, the state keeps 8", risk=8)
    yield trial.start({"risk": 9}).has("An earlier, higher risk is kept", risk=9)


@exercise("5.2", "Two edges leave START. The edge into ship starts from a list of two nodes.")
def ship_once(builder: Any) -> Points:
    run = Trial(builder).start({"done": []})
    done = run.state["done"]
    yield run.same("pick and charge start together", done[:2], ["charge", "pick"])
    yield run.same("ship runs once, after pack", done[2:], ["pack", "ship"])
    first = Trial(builder, interrupt_before="*").start({"done": []})
    yield first.same("Neither waits for the other", sorted(first.due), ["charge", "pick"])


@exercise("5.3", "A task sees only what its Send holds, so put the quantity in each one.")
def every_supplier(builder: Any) -> Points:
    trial = Trial(builder)
    run = trial.start({"suppliers": ["Acme", "Bolt", "Corex"], "quantity": 10})
    yield run.has("Each supplier quotes", quotes=[(120, "Acme"), (90, "Bolt"), (110, "Corex")])
    yield run.has("The cheapest is chosen", best="Bolt")
    run = trial.start({"suppliers": ["Corex"], "quantity": 2})
    yield run.has("Only the suppliers in the state are asked", quotes=[(22, "Corex")])


@exercise("6.1", 'Return early for a small order. Then test the answer with `in (True, "yes")`.')
def ask_when_it_matters(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({"amount": 500}).has("500 is ordered with no question", outcome="ordered")
    yield trial.start({"amount": 501}).asks("501 waits for an answer")
    for answers, outcome in [((True, "yes"), "ordered"), ((False, "no"), "cancelled")]:
        for answer in answers:
            trial.start({"amount": 501})
            yield trial.answer(answer).has(f"After {answer!r} it is {outcome}", outcome=outcome)


@exercise("6.2", "Ask first. Charge only on the path where the answer was yes.")
def charge_once(builder: Any, charges: Any) -> Points:
    trial = Trial(builder)
    for answer, outcome, charged in [(True, "paid", [40]), (False, "cancelled", [])]:
        charges.clear()
        run = trial.start({"amount": 40})
        if answer:
            yield run.asks("It asks")
            yield run.same("Nothing is charged before the answer", list(charges), [])
        run = trial.answer(answer)
        yield run.has(f"After {answer} it is {outcome}", outcome=outcome)
        yield run.same(f"After {answer} the charges are {charged}", list(charges), charged)


@exercise("6.3", "Call interrupt inside `while True:`, and return once the answer is good.")
def ask_until_valid(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({"amount": 300}).asks("It asks")
    for answer in ("a lot", 301, 0):
        yield trial.answer(answer).asks(f"After {answer!r} it asks again")
    yield trial.answer(250).has("250 is accepted", amount=250)
