"""Build a graph, compile it, run it."""

from lgkit.constants import END, START
from lgkit.graph.message import MessageGraph, MessagesState, add_messages
from lgkit.graph.state import StateGraph

__all__ = ["END", "START", "MessageGraph", "MessagesState", "StateGraph", "add_messages"]
