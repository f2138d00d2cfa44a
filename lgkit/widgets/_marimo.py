"""Show the panel in marimo, which has anywidget and no IPython.

marimo ties a widget to the cell that made it, and closes its connection when that cell runs again.
So each display gets a panel of its own.
"""

from lgkit.debugger import Debugger
from lgkit.widgets._anywidget import LivePanel

_panels: list[LivePanel] = []


def panel_widget(debugger: Debugger) -> object:
    """Return a new panel's widget, and let go of the debuggers of those that are shown no more."""
    # marimo does not tell a widget that it has closed its connection.
    for gone in [panel for panel in _panels if getattr(panel._widget.comm, "_closed", False)]:
        _panels.remove(gone)
        gone._close()
    _panels.append(panel := LivePanel(debugger))
    return panel._widget
