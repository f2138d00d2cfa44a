"""A debugger that can be displayed. The widget libraries are imported only when it is."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lgkit._introspect import kernel_shell
from lgkit.debugger import Debugger
from lgkit.debugger._view import Ref
from lgkit.widgets._notebook import progress_bar

if TYPE_CHECKING:
    import pandas

    from lgkit.widgets._widget import Panel


class NotebookDebugger(Debugger):
    """A `Debugger` that shows the panel when it is a cell's result."""

    _panel: "Panel | None" = None

    def _ipython_display_(self) -> None:
        shell = kernel_shell()
        if shell is None:
            print(repr(self))
            return
        from lgkit.widgets._widget import Panel

        if self._panel is None or self._panel.closed:
            self._panel = Panel(self, shell)
        self._panel.show()

    def sweep(self, updates: Mapping[str, Any], at: Ref | None = None) -> "pandas.DataFrame":
        shell = kernel_shell()
        unsubscribe = self._remote.subscribe(progress_bar(shell)) if shell else lambda: None
        try:
            return super().sweep(updates, at)
        finally:
            unsubscribe()

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write one page in which the run can be scrubbed with no Python and no network."""
        from lgkit.widgets._export import page

        file = Path(path).expanduser()
        file.write_bytes(page(self).encode(errors="backslashreplace"))
        return file


def debug(
    graph: Any,
    input: Any = None,
    config: Mapping[str, Any] | None = None,
    *,
    context: Any = None,
    reload: bool = True,
    reuse_calls: bool = False,
) -> NotebookDebugger:
    """Start debugging a graph, a builder or a LangGraph graph, paused before its first node.

    Without a `thread_id` in `config` it starts a fresh thread. With one and no input, it opens
    that thread with all its branches. `reload` picks up functions that have been redefined, and
    `reuse_calls` answers a repeated model request from the record.
    """
    return NotebookDebugger(
        graph, input, config, context=context, reload=reload, reuse_calls=reuse_calls
    )


load = NotebookDebugger.load
