"""Within one move, each step takes the messages of the one before, and thaws none of them."""

import pytest
from langchain_core.messages import AIMessage

from lgkit.checkpoint._codec import Codec
from lgkit.debugger import Debugger
from tests.debugger.graphs import END, START, chain


def texts(state):
    return [message.content for message in state["messages"]]


def test_a_run_decodes_each_message_a_few_times_at_most(own, monkeypatch):
    decoded, decode_each = [], Codec.decode_each
    monkeypatch.setattr(
        Codec, "decode_each", lambda self, items: decoded.extend(items) or decode_each(self, items)
    )
    builder = own.StateGraph(own.MessagesState).add_node("say", lambda s: {"messages": "hi"})
    builder.add_edge(START, "say")
    builder.add_conditional_edges("say", lambda s: "say" if len(s["messages"]) < 60 else END)
    dbg = Debugger(builder, {"messages": []}, {"recursion_limit": 100})
    dbg.run()
    assert texts(dbg.state) == ["hi"] * 60
    assert 60 <= len(decoded) < 6 * 60


@pytest.mark.parametrize("stop", ["raise", "ask"])
def test_an_edit_by_a_node_that_stops_is_gone_when_it_runs_again(own, stop):
    seen = []

    def scribble(state):
        seen.append(texts(state))
        state["messages"][0].content += "!"
        if stop == "ask":
            own.interrupt("ok?")
        elif len(seen) == 1:
            raise ValueError

    graph = chain(own, own.MessagesState, say=lambda s: {"messages": "b"}, scribble=scribble)
    dbg = Debugger(graph, {"messages": "a"})
    dbg.run()
    dbg.resume(True) if stop == "ask" else dbg.run()
    assert seen == [["a", "b"], ["a", "b"]]


def test_an_edit_between_moves_reaches_no_node(own):
    reply, seen = AIMessage("b", id="b"), []
    nodes = {"say": lambda s: {"messages": reply}, "read": lambda s: seen.append(texts(s))}
    dbg = Debugger(chain(own, own.MessagesState, **nodes), {"messages": "a"})
    dbg.step()
    reply.content = "edited"
    dbg.step()
    assert seen == [["a", "b"]] and dbg.findings().empty


def test_an_edit_in_the_middle_of_a_run_is_blamed_on_its_node_and_spares_the_past(own):
    def scribble(state):
        state["messages"][0].content = "edited"

    nodes = {"say": lambda s: {"messages": "b"}, "scribble": scribble, "rest": lambda s: None}
    dbg = Debugger(chain(own, own.MessagesState, **nodes), {"messages": "a"})
    dbg.run()
    assert dbg.findings()[["kind", "node"]].values.tolist() == [["mutation", "scribble"]]
    assert texts(dbg.state) == ["edited", "b"]
    dbg.goto(1)
    assert texts(dbg.state) == ["a", "b"]
