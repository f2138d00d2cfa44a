"""Pictures of graphs, drawn on this machine."""

from lgkit.draw._diagram import Diagram
from lgkit.draw._parts import Edge, Node

__all__ = ["Diagram", "Edge", "Node"]
