"""Lessons 1 to 3: nodes and edges, reducers, loops."""

from typing import Any

from lgkit.workshop._trial import Points, Trial, exercise, returns, same


@exercise(
    "1.1", "Lower-case the question first. any(word in question for word in ...) tests three."
)
def better_classifier(node: Any) -> Points:
    for question, topic in {
        "How is the weather?": "weather",
        "Will it rain tomorrow?": "weather",
        "SNOW again?": "weather",
        "Tell me a joke.": "chat",
    }.items():
        claim = f"{question!r} gives the topic {topic!r}, and no other key"
        yield returns(claim, node, {"question": question}, {"topic": topic})


@exercise("1.2", "One plain edge from START, and by_topic as a router after sort.")
def third_route(builder: Any) -> Points:
    trial = Trial(builder)
    for question, desk in {
        "When are you open?": "hours",
        "How is the weather?": "weather",
        "Tell me a joke.": "chat",
    }.items():
        run = trial.start({"question": question})
        yield run.took(f"{question!r} goes to {desk} alone", "sort", desk)


@exercise("1.3", "Do what we did for within_budget: add the node, remove one edge, and add two.")
def never_sold_out(builder: Any) -> Points:
    trial = Trial(builder)
    run = trial.start({"kind": "phone", "budget": 700})
    route = ("search", "within_budget", "in_stock", "recommend")
    yield run.took("Each node runs once, in order", *route)
    yield run.has("For 700, the sold-out Aria is passed over", pick="Aria Mini")
    run = trial.start({"kind": "phone", "budget": 2000})
    yield run.has("For 2,000, the best phone is still chosen", pick="Aria Max")


@exercise("2.1", "operator.add joins lists, and adds numbers too. One key needs no reducer.")
def receipt(builder: Any) -> Points:
    run = Trial(builder).start({})
    yield run.has("items lists everything", items=["tea", "cake"])
    yield run.has("total is the sum", total=10)
    yield run.has("last is the latest item", last="cake")


@exercise("2.2", "old + update is a new list, and [-3:] takes the end of a list.")
def recently_viewed(reducer: Any) -> Points:
    look = "call your reducer with two short lists, and print both of them afterwards"
    yield same("A short list just grows", reducer(["a"], ["b"]), ["a", "b"], look)
    old = ["a", "b", "c"]
    yield same("The oldest items fall out", reducer(old, ["d", "e"]), ["c", "d", "e"], look)
    yield same("The old list is left alone", old, ["a", "b", "c"], look)


@exercise("2.3", "Write `name: type = default`. total needs a default too: no input gives it.")
def order_defaults(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({"price": 20}).has("A price alone is enough", total=25)
    yield trial.start({"price": 20, "quantity": 3}).has("The quantity can be given", total=65)
    yield trial.start({"price": 20, "shipping": 0}).has("So can the shipping", total=20)


@exercise("3.1", "Test the score first, and look at the counter only when the answer is poor.")
def judge_answer(router: Any) -> Points:
    for claim, score, retries, verdict in [
        ("A score of 7 is good", 7, 0, "good"),
        ("A poor answer is tried again", 6, 1, "retry"),
        ("After two retries it gives up", 6, 2, "give up"),
        ("A good last attempt is accepted", 9, 2, "good"),
    ]:
        yield returns(claim, router, {"score": score, "retries": retries}, verdict)


@exercise("3.2", 'The router has three answers, and one of them is "ring" itself.')
def ring_the_bell(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({"opens_on": 1}).took("An open door ends it", "ring", "hand_over")
    thrice = ["ring"] * 3
    yield trial.start({"opens_on": 3}).took("The third ring still counts", *thrice, "hand_over")
    yield trial.start({"opens_on": 4}).took("There is no fourth ring", *thrice, "leave_card")


@exercise("3.3", "Tidy the verdict with strip, rstrip and lower. Then compare the whole of it.")
def safe_verdict(router: Any) -> Points:
    for verdict, node in {
        "publish": "publish",
        " Reject.\n": "reject",
        "Hmm, maybe?": "human",
        "Do not publish": "human",
    }.items():
        yield returns(f"{verdict!r} goes to {node}", router, {"verdict": verdict}, node)
