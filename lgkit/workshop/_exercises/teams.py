"""Lesson 9: subgraphs, workers and handovers."""

from typing import Any

from lgkit.graph import MessagesState
from lgkit.models import ScriptedChatModel
from lgkit.prebuilt import create_react_agent
from lgkit.workshop._exercises.tools import find_order, track, tracking_model
from lgkit.workshop._trial import Outcome, Points, Trial, alone, attempt, exercise


@exercise("9.1", 'Invoke the warehouse with {"product": ...}, and pick "label" from its result.')
def translate_keys(builder: Any) -> Points:
    trial = Trial(builder)
    for item, label in {"camera": "camera from shelf C4", "mug": "mug from shelf M4"}.items():
        run = trial.start({"item": item})
        yield run.has(f"A {item} is replaced", item=item, replacement=label)
    updates = attempt(list, trial.builder.compile().stream({"item": "mug"}, subgraphs=True))
    inside = [node for namespace, update in updates if namespace for node in update]
    yield run.same("The warehouse does the work, once", inside, ["pick", "pack"])


@exercise("9.2", "The worker returns the whole conversation. Its conclusion is the last message.")
def conclusion_only(consult: Any) -> Points:
    def added_by(model: ScriptedChatModel, *chat: object) -> tuple[Outcome, list[object]]:
        node = attempt(consult, create_react_agent(model, [find_order, track]))
        run = Trial(alone(MessagesState, "consult", node)).start({"messages": list(chat)})
        return run, [(m.type, m.content) for m in run.state["messages"][len(chat) :]]

    run, added = added_by(tracking_model(), "Where is my order?")
    yield run.same("The conclusion is handed back", added[-1:], [("ai", "It is in Oslo now.")])
    yield run.same("The worker's calls and results are not", added[:-1], [])
    counter = ScriptedChatModel(lambda chat: f"I have read {len(chat.messages)} messages.")
    run, added = added_by(counter, "Hello.", ("ai", "Hello!"), "Where is my order?")
    claim = "The worker gets the whole conversation"
    yield run.same(claim, added, [("ai", "I have read 3 messages.")])


@exercise("9.3", "goto moves this turn. What does whose_turn read at the start of the next?")
def hand_over(builder: Any) -> Points:
    trial = Trial(builder)
    for claim, customer, text, route in [
        ("A greeting stays", "mei", "Hello", ["front_desk"]),
        ("So does a question", "mei", "It is new. Is there a manual?", ["front_desk"]),
        ("A broken phone is handed over", "mei", "It is broken", ["front_desk", "workshop"]),
        ("The next turn follows", "mei", "How long?", ["workshop"]),
        ("Another customer starts at the front", "omar", "Hello", ["front_desk"]),
        ("A first message is handed over too", "li", "A broken lid!", ["front_desk", "workshop"]),
    ]:
        yield trial.start({"messages": text}, customer).took(claim, *route)
