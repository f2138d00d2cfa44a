"""A debugger that can be displayed. The widget libraries are imported only when it is."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lgkit import _files
from lgkit._introspect import kernel_shell
from lgkit.debugger import Debugger
from lgkit.debugger._view import Ref
from lgkit.widgets._notebook import progress_bar

if TYPE_CHECKING:
    import pandas

    from lgkit.widgets._anywidget import Panel


class NotebookDebugger(Debugger):
    """A `Debugger` that shows the panel when it is a cell's result. `lgkit.debug` makes one.

    Args:
        graph: A `StateGraph` of lgkit or LangGraph, compiled or not. The history goes to its
            checkpointer, or else is kept in memory.
        input: The state to start from. Leave it out to open a stored thread where it stands.
        config: The config for every step. A `thread_id` opens that thread with all its branches,
            and a `checkpoint_id` puts the cursor there. With no `thread_id`, a new thread is
            started.
        context: The run's context, which nodes read as `runtime.context`.
        reload: Whether to run a node's or router's newest definition, after its cell was run again.
        reuse_calls: Whether a chat model's request that was already made in this history is
            answered from the record.
        tools: By a tool's name, `"once"` to answer it from the record if another branch made the
            same call, or a function to call in its place. `"*"` stands for every other tool.
    """

    _panel: "Panel | None" = None

    def _ipython_display_(self) -> None:
        shell = kernel_shell()
        if shell is None:
            print(repr(self))
            return
        from lgkit.widgets._anywidget import Panel

        if self._panel is None or self._panel.closed:
            self._panel = Panel(self, shell)
        self._panel.show()

    def _display_(self) -> object:
        """Return what marimo is to show."""
        from lgkit.widgets._marimo import panel_widget

        return panel_widget(self)

    def sweep(
        self,
        variants: Mapping[str, Any] | None = None,
        at: Ref | None = None,
        *,
        vary: str = "state",
        updates: Mapping[str, Any] | None = None,
    ) -> "pandas.DataFrame":
        """Fork and run each variant, with a progress bar. The cursor stays where it is.

        Breakpoints are passed. The DataFrame has a row for each branch, with `status, route,
        tokens` and the final state.

        Args:
            variants: For each new branch's name, a dict of what to change, as `fork` takes.
            at: Where to fork: a checkpoint's number, a branch's name or a config. By default, the
                cursor.
            vary: What they change: the `"state"`, the `"context"` or the `"config"`.
            updates: The earlier name of `variants`.
        """
        shell = kernel_shell()
        unsubscribe = self._remote.subscribe(progress_bar(shell)) if shell else lambda: None
        try:
            return super().sweep(variants, at, vary=vary, updates=updates)
        finally:
            unsubscribe()

    def to_html(self, path: str | os.PathLike[str]) -> Path:
        """Write one page in which the run can be browsed with no Python and no network.

        Return the file's path.

        Args:
            path: The HTML file. One that is there already is replaced, unless it is a database.
        """
        from lgkit.widgets._export import page

        file = Path(path).expanduser()
        _files.write(file, page(self).encode(errors="backslashreplace"))
        return file


def debug(
    graph: Any,
    input: Any = None,
    config: Mapping[str, Any] | None = None,
    *,
    context: Any = None,
    reload: bool = True,
    reuse_calls: bool = False,
    tools: Mapping[str, Any] | None = None,
) -> NotebookDebugger:
    """Start debugging a graph, paused before its first node.

    As a cell's result, the debugger shows its panel. Its methods, such as `step`, `run`, `fork` and
    `diff`, do the same from code.

    Args:
        graph: A `StateGraph` of lgkit or LangGraph, compiled or not. The history goes to its
            checkpointer, or else is kept in memory.
        input: The state to start from. Leave it out to open a stored thread where it stands.
        config: The config for every step. A `thread_id` opens that thread with all its branches,
            and a `checkpoint_id` puts the cursor there. With no `thread_id`, a new thread is
            started.
        context: The run's context, which nodes read as `runtime.context`.
        reload: Whether to run a node's or router's newest definition, after its cell was run again.
        reuse_calls: Whether a chat model's request that was already made in this history is
            answered from the record.
        tools: By a tool's name, `"once"` to answer it from the record if another branch made the
            same call, or a function to call in its place. `"*"` stands for every other tool.
    """
    return NotebookDebugger(
        graph, input, config, context=context, reload=reload, reuse_calls=reuse_calls, tools=tools
    )


load = NotebookDebugger.load
