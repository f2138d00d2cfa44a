"""The builder, and the graph that it compiles to."""

from lgkit.constants import END, START
from lgkit.graph._builder import StateGraph
from lgkit.graph._compiled import CompiledStateGraph

__all__ = ["END", "START", "CompiledStateGraph", "StateGraph"]
