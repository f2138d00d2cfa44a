"""How a builder and a compiled graph show and check themselves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lgkit._engine.program import Blueprint

if TYPE_CHECKING:
    from lgkit._analysis.checks import Problem
    from lgkit._engine.schema import Key
    from lgkit.draw import Diagram


class Drawable:
    interrupt_before_nodes: Sequence[str] | str = ()
    interrupt_after_nodes: Sequence[str] | str = ()

    @property
    def _blueprint(self) -> Blueprint:
        raise NotImplementedError

    @property
    def channels(self) -> "dict[str, Key]":
        """The state's keys, each with its reducer."""
        return {name: key for name, key in self._blueprint.keys.items() if not key.managed}

    def get_graph(self, config: Any = None, *, xray: int | bool = False) -> "Diagram":
        """Return the nodes and edges, ready to draw. `xray` opens subgraphs, to that depth."""
        from lgkit.graph._picture import diagram_of

        return diagram_of(
            self._blueprint,
            xray=xray,
            interrupt_before=self.interrupt_before_nodes,
            interrupt_after=self.interrupt_after_nodes,
        )

    async def aget_graph(self, config: Any = None, *, xray: int | bool = False) -> "Diagram":
        return self.get_graph(config, xray=xray)

    def show(self, view: Any = "graphviz", *, xray: int | bool = False) -> None:
        """Display the graph in a notebook, as "graphviz" or "mermaid" draws it."""
        self.get_graph(xray=xray).show(view)

    def check(self) -> "list[Problem]":
        """Return likely mistakes in the graph's shape, without running it."""
        from lgkit._analysis.checks import check, pauses_of

        return check(self._blueprint, pauses_of(self))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return {**self.get_graph()._repr_mimebundle_(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        from lgkit._text import listed

        return f"<{type(self).__name__}: {listed(self._blueprint.nodes) or 'no nodes yet'}>"
