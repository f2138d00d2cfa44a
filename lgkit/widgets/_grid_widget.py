"""Carry a report's grid to a notebook, and open the run that is clicked in a panel below it."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import anywidget
import ipywidgets
import traitlets

from lgkit._text import NO_MATH
from lgkit.debugger import Debugger
from lgkit.widgets._anywidget import Panel
from lgkit.widgets._assets import script, styles
from lgkit.widgets._grid import Grid, live_grid, opened_run, saved_grid
from lgkit.widgets._notebook import forget_result, publish, running_cell
from lgkit.widgets._words import failure


class _GridWidget(anywidget.AnyWidget):
    """`page` and `opened` are HTML. `saved_view` is the CSS class of the saved view to hide."""

    _esm = script("grid.js")
    _css = styles()
    page = traitlets.Unicode().tag(sync=True)
    opened = traitlets.Unicode().tag(sync=True)
    saved_view = traitlets.Unicode().tag(sync=True)
    classes = traitlets.Unicode(f"lgk lgk-report {NO_MATH}").tag(sync=True)


class _PanelBelow(Panel):
    """A panel that has no output of its own, since it is shown in the grid's."""

    def _save(self) -> None:
        """It has no saved view."""


class LiveGrid:
    """The grid in one output.

    Attributes:
        _open: Returns the debugger on a run, given its row, column and repeat.
    """

    def __init__(self, grid: Grid, shell: Any, open: Callable[[int, int, int], Debugger]) -> None:
        self._grid, self._shell, self._open = grid, shell, open
        self._cell, self._execution = running_cell(shell)
        self._panel: _PanelBelow | None = None
        self._widget = _GridWidget(page=live_grid(grid, 0), saved_view=f"lgk-{uuid4().hex}")
        self._widget.on_msg(self._on_message)
        self._box = ipywidgets.VBox([self._widget])

    def show(self, report: object) -> None:
        """Display the grid of `report`, and its saved view, under the running cell."""
        self._report = report
        view = {"version_major": 2, "version_minor": 0, "model_id": self._box.model_id}
        bundle = {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}
        self._shell.display_pub.publish(bundle, {})
        name = self._widget.saved_view
        publish(self._shell, saved_grid(self._grid, name), "<Report>", name)
        self._shell.events.register("post_run_cell", self._close_if_cleared)

    def _close_if_cleared(self, _result: object) -> None:
        """Running its cell again clears the output, so let go of the runs."""
        cell, execution = running_cell(self._shell)
        if cell and cell == self._cell and execution != self._execution:
            self._shell.events.unregister("post_run_cell", self._close_if_cleared)
            if self._panel:
                self._panel.close()
            for widget in (self._box, self._widget):
                widget.layout.close()
                widget.close()
            forget_result(self._shell, self._report)

    def _on_message(self, _widget: object, message: str, _buffers: object) -> None:
        action, *numbers = message.split()
        try:
            if action == "page":
                self._widget.set_trait("page", live_grid(self._grid, int(numbers[0])))
            else:
                row, column, repeat = map(int, numbers)
                self._show_run((row, column, repeat))
        finally:
            self._widget.send("done")

    def _show_run(self, place: tuple[int, int, int]) -> None:
        earlier, self._panel, trouble = self._panel, None, ""
        try:
            self._panel = _PanelBelow(self._open(*place), self._shell)
        except Exception as error:  # A click has no cell in which to raise.
            trouble = failure(error)
        self._widget.set_trait("opened", opened_run(self._grid, place, trouble))
        self._box.set_trait(
            "children", [self._widget, *([self._panel.widget] if self._panel else [])]
        )
        if earlier:
            earlier.close()
