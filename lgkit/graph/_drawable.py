"""The methods with which a builder and a compiled graph both draw and check themselves.

The work is done by `lgkit._analysis`, which is imported on first use. It loads the
bytecode reader, `lgkit.draw` and Python's XML parser, and a program that only runs a graph should
not wait for those.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lgkit._engine.program import Blueprint

if TYPE_CHECKING:
    from lgkit._analysis.checks import Problem
    from lgkit._engine.schema import Key
    from lgkit.draw import Diagram


class Drawable:
    """Pictures and checks for any class that has a `_blueprint`."""

    interrupt_before_nodes: Sequence[str] | str = ()
    interrupt_after_nodes: Sequence[str] | str = ()

    @property
    def _blueprint(self) -> Blueprint:
        raise NotImplementedError

    @property
    def channels(self) -> "dict[str, Key]":
        """The state's keys by name. Each has a `reducer`, which is None if it has none."""
        return {name: key for name, key in self._blueprint.keys.items() if not key.managed}

    def get_graph(self, config: Any = None, *, xray: int | bool = False) -> "Diagram":
        """Return a `Diagram` of the nodes and edges, to draw or export. No node is run.

        Args:
            config: Not used. It is accepted because LangChain passes it.
            xray: True draws the insides of all subgraphs, and a number that many levels of them.

        Example:
            graph.get_graph(xray=True).draw_png("graph.png")
        """
        from lgkit._analysis.picture import diagram_of

        return diagram_of(
            self._blueprint,
            xray=xray,
            interrupt_before=self.interrupt_before_nodes,
            interrupt_after=self.interrupt_after_nodes,
        )

    async def aget_graph(self, config: Any = None, *, xray: int | bool = False) -> "Diagram":
        """The async form of `get_graph`, with the same arguments."""
        return self.get_graph(config, xray=xray)

    def show(self, view: Any = "graphviz", *, xray: int | bool = False) -> None:
        """Display the graph in a notebook. Elsewhere, print its DOT or Mermaid text.

        Not portable to LangGraph.

        Args:
            view: "graphviz" or "mermaid": which of the two draws it.
            xray: True draws the insides of all subgraphs, and a number that many levels of them.
        """
        self.get_graph(xray=xray).show(view)

    def check(self) -> "list[Problem]":
        """Look for mistakes in the graph's shape, without running it. Not portable to LangGraph.

        Returns:
            A list of problems, each with a `node`, a `message` and a `kind`: "missing-node",
            "unreachable", "endless-loop", "double-edge" or "parallel-write". Where the code does
            not show what a function returns, nothing is reported, so an empty list is no proof.
        """
        from lgkit._analysis.checks import check, pauses_of

        return check(self._blueprint, pauses_of(self))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return {**self.get_graph()._repr_mimebundle_(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        from lgkit._text import listed

        return f"<{type(self).__name__}: {listed(self._blueprint.nodes) or 'no nodes yet'}>"
