"""Build a graph, compile it, and run it.

Start with `StateGraph`. It collects nodes and edges, and its `compile` method returns the graph
that runs. `MessagesState` and `add_messages` are for a state that holds a conversation.
"""

from lgkit.constants import END, START
from lgkit.graph.message import MessageGraph, MessagesState, add_messages
from lgkit.graph.state import StateGraph

__all__ = ["END", "START", "MessageGraph", "MessagesState", "StateGraph", "add_messages"]
