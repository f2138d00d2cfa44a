"""Show the panel in marimo, which supports anywidget and has no IPython shell.

marimo ties a widget to the cell that made it, and closes its connection when that cell runs again.
So each display gets a panel of its own.
"""

import threading

from lgkit.debugger import Debugger
from lgkit.widgets._anywidget import LivePanel

_panels: list[LivePanel] = []
_lock = threading.Lock()  # `marimo run` serves each reader in a thread.


def panel_widget(debugger: Debugger) -> object:
    """Return a new panel's widget, and let go of the debuggers of those that are shown no more."""
    panel = LivePanel(debugger)
    with _lock:
        # marimo does not tell a widget that it has closed its connection.
        for gone in [old for old in _panels if getattr(old.widget.comm, "_closed", False)]:
            _panels.remove(gone)
            gone.close()
        _panels.append(panel)
    return panel.widget
