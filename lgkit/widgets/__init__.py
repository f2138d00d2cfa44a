"""The debugger as a notebook shows it: a live panel, a saved view and an exported page."""

from lgkit.widgets._debugger import NotebookDebugger, debug, load

__all__ = ["NotebookDebugger", "debug", "load"]
