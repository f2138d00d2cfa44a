"""`builder.edges`: a set, as in LangGraph, whose edits reach the builder."""

from collections.abc import Callable
from typing import Any

from lgkit.graph._arguments import plain


def _written_through(edit: Callable[..., Any]) -> Any:
    def method(self: "EdgeSet", *arguments: Any) -> Any:
        self._read()  # The builder may have gained edges since this set was made.
        result = edit(self, *arguments)
        added = sorted((plain(source), plain(to)) for source, to in self.difference(self._edges))
        self._edges[:] = [*(edge for edge in self._edges if edge in self), *added]
        return result

    return method


class EdgeSet(set[tuple[str, str]]):
    def __init__(self, edges: list[tuple[str, str]]) -> None:
        self._edges = edges
        self._read()

    def _read(self) -> None:
        set.__init__(self, self._edges)

    def __repr__(self) -> str:
        return repr(set(self))

    add = _written_through(set.add)
    clear = _written_through(set.clear)
    difference_update = _written_through(set.difference_update)
    discard = _written_through(set.discard)
    intersection_update = _written_through(set.intersection_update)
    pop = _written_through(set.pop)
    remove = _written_through(set.remove)
    symmetric_difference_update = _written_through(set.symmetric_difference_update)
    update = _written_through(set.update)
