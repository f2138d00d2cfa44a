"""Pictures of graphs. They are drawn on this machine, and no web service is contacted.

`graph.get_graph()` returns a `Diagram`, which is made of `Node`s and `Edge`s. It can be written as
SVG, PNG, DOT, Mermaid, plain text or JSON. This package knows nothing of how a graph runs.
"""

from lgkit.draw._diagram import Diagram
from lgkit.draw._parts import Edge, Node

__all__ = ["Diagram", "Edge", "Node"]
