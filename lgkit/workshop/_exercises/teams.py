"""Lesson 9: subgraphs, workers and handovers."""

from typing import Any

from lgkit.graph import START, MessagesState, StateGraph
from lgkit.prebuilt import create_react_agent
from lgkit.workshop._exercises.tools import find_order, track, tracking_model
from lgkit.workshop._trial import Points, Trial, exercise, same


@exercise("9.1", 'Invoke the warehouse with {"product": ...}, and pick "label" from its result.')
def translate_keys(builder: Any) -> Points:
    trial = Trial(builder)
    for item, label in {"camera": "camera from shelf C4", "mug": "mug from shelf M4"}.items():
        yield trial.start({"item": item}).has(f"A {item} is replaced", replacement=label)


@exercise("9.2", "The worker returns the whole conversation. Its conclusion is the last message.")
def conclusion_only(consult: Any) -> Points:
    worker = create_react_agent(tracking_model(), [find_order, track])
    builder = StateGraph(MessagesState).add_node("consult", consult(worker))
    run = Trial(builder.add_edge(START, "consult")).start({"messages": "Where is my order?"})
    added = [message.content for message in run.state["messages"][1:]]
    look = 'print worker.invoke(state)["messages"] inside your node'
    yield same("The conclusion is handed back", added[-1:], ["It is in Oslo now."], look)
    yield same("The worker's calls and results are not", added[:-1], [], look)


@exercise("9.3", "goto moves this turn. What does whose_turn read at the start of the next?")
def hand_over(builder: Any) -> Points:
    trial = Trial(builder)
    yield trial.start({"messages": "Hello"}, "mei").took("A greeting stays", "front_desk")
    run = trial.start({"messages": "It is broken"}, "mei")
    yield run.took("A broken phone is handed over", "front_desk", "workshop")
    yield trial.start({"messages": "How long?"}, "mei").took("The next turn follows", "workshop")
