"""Lessons 1 to 3: nodes and edges, reducers, loops."""

from typing import Any

from lgkit.workshop._report import Point
from lgkit.workshop._trial import Points, Trial, alone, attempt, every, exercise, returns, same


@exercise(
    "1.1", "Lower-case the question first. any(word in question for word in ...) tests three."
)
def better_classifier(node: Any) -> Points:
    def sorts(question: str, topic: str) -> Point:
        claim = f"{question!r} gives the topic {topic!r}, and no other key"
        return returns(claim, node, {"question": question}, {"topic": topic})

    yield sorts("How is the weather?", "weather")
    yield sorts("Will it rain tomorrow?", "weather")
    yield sorts("SNOW again?", "weather")
    yield sorts("Tell me a joke.", "chat")
    wet = ("Weather, please", "Any RAIN", "Is it snowing?", "Rain or snow?")
    dry = ("", "How are you?", "Will it arrive tomorrow?", "now")
    more = {**dict.fromkeys(wet, "weather"), **dict.fromkeys(dry, "chat")}
    yield every("Other questions are sorted too", (sorts(*case) for case in more.items()))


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
    if node := trial.builder.nodes.get("in_stock"):
        trial = Trial(alone(trial.builder.state_schema, "in_stock", node.action))
        shelf = [
            {"name": name, "kind": "phone", "price": 100, "stars": 4.0, "stock": stock}
            for name, stock in {"Nova": 0, "Orbit": 0, "Pico": 1, "Aria": 9}.items()
        ]
        run = trial.start({"kind": "phone", "budget": 700, "found": shelf})
        yield run.has("Of other products, it keeps those with 1 or more", found=shelf[2:])
        run = trial.start({"kind": "phone", "budget": 700, "found": shelf[:2]})
        yield run.has("If all are sold out, none is left", found=[])


@exercise("2.1", "operator.add joins lists, and adds numbers too. One key needs no reducer.")
def receipt(builder: Any) -> Points:
    trial = Trial(builder)
    run = trial.start({})
    yield run.has("items lists everything", items=["tea", "cake"])
    yield run.has("total is the sum", total=10)
    yield run.has("last is the latest item", last="cake")
    run = trial.start({"items": ["tea", "bun"], "total": 7, "last": "bun"})
    items = ["tea", "bun", "tea", "cake"]
    yield run.has("A receipt that has begun carries on", items=items, total=17, last="cake")


@exercise("2.2", "old + update is a new list, and [-3:] takes the end of a list.")
def recently_viewed(reducer: Any) -> Points:
    def gives(claim: str, old: str, update: str) -> Point:
        look = f"call your reducer with {list(old)} and {list(update)}"
        got = attempt(reducer, list(old), list(update), look=look)
        return same(claim, got, list(old + update)[-3:], look)

    yield gives("A short list just grows", "a", "b")
    yield gives("The oldest items fall out", "abc", "de")
    cases = (
        gives(f"{list(old)} takes {list(update)}", old, update)
        for old in ("", "z", "zy", "zyx")
        for update in ("", "a", "z", "ba", "cba", "dcba")
    )
    yield every("Lists of any length work, and so do repeated items", cases)
    old, update = ["a", "b", "c"], ["d", "e"]
    attempt(reducer, old, update)
    look = "call your reducer with two short lists, and print both of them afterwards"
    yield same("The old list is left alone", old, ["a", "b", "c"], look)
    yield same("So is the update", update, ["d", "e"], look)


@exercise("2.3", "Write `name: type = default`. total needs a default too: no input gives it.")
def order_defaults(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({"price": 20}).has("A price alone is enough", total=25)
    yield trial.start({"price": 20, "quantity": 3}).has("The quantity can be given", total=65)
    yield trial.start({"price": 20, "shipping": 0}).has("So can the shipping", total=20)


@exercise("3.1", "Test the score first, and look at the counter only when the answer is poor.")
def judge_answer(router: Any) -> Points:
    def judges(claim: str, score: int, retries: int) -> Point:
        verdict = "good" if score >= 7 else "retry" if retries < 2 else "give up"
        return returns(claim, router, {"score": score, "retries": retries}, verdict)

    yield judges("A score of 7 is good", 7, 0)
    yield judges("A poor answer is tried again", 6, 1)
    yield judges("After two retries it gives up", 6, 2)
    yield judges("A good last attempt is accepted", 9, 2)
    cases = (
        judges(f"a score of {score} after {retries} retries is judged rightly", score, retries)
        for score in range(11)
        for retries in range(5)
    )
    yield every("Every other score and count works", cases)


@exercise("3.2", 'The router has three answers, and one of them is "ring" itself.')
def ring_the_bell(builder: Any) -> Points:
    trial = Trial(builder)
    for claim, opens_on, rings, ending in [
        ("An open door ends it", 1, 1, "hand_over"),
        ("So does one that opens at the second ring", 2, 2, "hand_over"),
        ("The third ring still counts", 3, 3, "hand_over"),
        ("There is no fourth ring", 4, 3, "leave_card"),
        ("An empty house gets three rings too", 100, 3, "leave_card"),
    ]:
        yield trial.start({"opens_on": opens_on}).took(claim, *["ring"] * rings, ending)


@exercise("3.3", "Tidy the verdict with strip, rstrip and lower. Then compare the whole of it.")
def safe_verdict(router: Any) -> Points:
    def goes(verdict: str, node: str) -> Point:
        return returns(f"{verdict!r} goes to {node}", router, {"verdict": verdict}, node)

    yield goes("publish", "publish")
    yield goes(" Reject.\n", "reject")
    yield goes("Hmm, maybe?", "human")
    yield goes("Do not publish", "human")
    words = ("publish", "reject")
    forms = ("{}", "{}.", "  {} ", "{}. ")
    clear = (
        goes(form.format(cased), word)
        for word in words
        for cased in (word, word.upper(), word.title())
        for form in forms
    )
    yield every("Either word counts, in each of its forms", clear)
    unclear = ("{} nothing", "{}ing it would be wrong", "{}?", "{}. Or maybe not.", "Never {}.")
    others = [form.format(word) for word in words for form in unclear] + ["", "pub", "re ject"]
    yield every("More or less than the word goes to human", (goes(v, "human") for v in others))
