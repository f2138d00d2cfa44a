"""The debugger as a notebook shows it: a live panel, a saved view and an exported page.

A click comes through `_anywidget` to `_controls`, which calls the debugger. `_scene` then describes
the debugger's `View` as JSON, with the help of `_tabs`, `_places`, `_picture` and `_words`. What
changed in that description goes back to the browser, where the scripts in `front/` show it.
`_saved_view` and `_export` show the same description with no kernel.

This package decides wording, size and which controls are enabled. What a move does is decided by
the debugger, of which it uses only the public methods and `lgkit.debugger._view`.
"""

from lgkit.widgets._debugger import NotebookDebugger, debug, load

__all__ = ["NotebookDebugger", "debug", "load"]
