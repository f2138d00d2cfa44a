"""Carry the panel to a notebook and back, as an anywidget.

This module owns the widget, and when things are sent. It knows nothing of what they mean: actions
go to `Controls`, and patches come from `Feed`. A *frame* is one patch. Frames are spaced out while
a run is under way.

In Jupyter, the *saved view* goes under the widget. It is plain HTML. The live panel hides it, so it
is seen only where the notebook is read without its kernel.
"""

import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Any
from uuid import uuid4

import anywidget
import traitlets

from lgkit.debugger import Debugger
from lgkit.widgets._assets import script, styles
from lgkit.widgets._controls import Controls, Feed
from lgkit.widgets._interrupts import on_idle_interrupt
from lgkit.widgets._json import Json
from lgkit.widgets._notebook import forget_result, publish, running_cell
from lgkit.widgets._saved_view import saved_view

_FRAME_SECONDS = 0.06
_SAVE_SECONDS = 1.0


class _Widget(anywidget.AnyWidget):
    """`snapshot` is the whole description and `patch` its latest change.

    `saved_view` is the CSS class, and the display id, of the saved view that this panel hides.
    """

    _esm = script("live.js")
    _css = styles()
    snapshot = traitlets.Dict().tag(sync=True)
    patch = traitlets.Dict().tag(sync=True)
    saved_view = traitlets.Unicode().tag(sync=True)

    def __repr__(self) -> str:
        return "<Debugger panel>"


class _Later:
    """Calls a function once, a while after it was first asked for.

    The function must call `cancel` when it runs, to allow the next request.
    """

    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        # Some kernels can only publish from a context that a cell has been run in.
        self._context = copy_context()

    def ask(self, seconds: float) -> None:
        with self._lock:
            if self._timer is None:
                timer = threading.Timer(seconds, self._context.copy().run, [self._call])
                timer.daemon = True
                timer.start()
                # Only now, since a timer that could not start would block every later request.
                self._timer = timer

    def cancel(self) -> bool:
        """Drop the request, and tell whether there was one."""
        with self._lock:
            timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
        return timer is not None


class LivePanel:
    """A widget that shows and drives a debugger. It asks nothing of the notebook that it is in.

    Attributes:
        closed: Whether it has stopped following the debugger.
        _controls: Takes the browser's actions.
        _feed: Gives the patches to send.
        _stale: Whether something may have changed since the last frame.
        _next_frame: Sends the next frame, after `_frame_seconds`.
        _lock: Keeps cells, timers and the debugger's threads from sending at the same time.
    """

    def __init__(self, debugger: Debugger) -> None:
        self._lock = threading.RLock()
        self._next_frame, self._frame_seconds = _Later(self._send), _FRAME_SECONDS
        self._controls = Controls(debugger, self._repaint)
        self._stale = self.closed = False
        with self._lock:
            self._feed = Feed(self._controls)
            self._widget = _Widget(
                snapshot=self._feed.snapshot(),
                patch={"revision": 0},
                saved_view=f"lgk-{uuid4().hex}",
            )
        self._widget.on_msg(self._on_message)

    @property
    def widget(self) -> Any:
        return self._widget

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._controls.close()
            self._widget.layout.close()
            self._widget.close()

    def _on_message(self, _widget: object, action: Json, _buffers: object) -> None:
        if action.get("do") == "catch up":
            with self._lock:
                self._widget.send_state("snapshot")
        else:
            self._controls.handle(action)

    def _repaint(self, at_once: bool) -> None:
        self._stale = True
        if at_once:
            self._send()
        else:
            self._next_frame.ask(self._frame_seconds)

    def _send(self) -> None:
        """Send a frame, if anything has changed."""
        with self._lock:
            self._next_frame.cancel()
            if self.closed or not self._stale:
                return
            self._stale, started = False, time.thread_time()
            if patch := self._feed.next_patch():
                # A change in place is not sent, but a page that is reloaded gets the latest.
                self._widget.snapshot.update(self._feed.snapshot())
                self._widget.patch = patch
                self._after_frame()
            # Painting must leave most of the time to a run that is under way.
            self._frame_seconds = max(_FRAME_SECONDS, 3 * (time.thread_time() - started))

    def _after_frame(self) -> None:
        """Called under the lock, whenever a frame has been sent."""


class Panel(LivePanel):
    """The panel in Jupyter. There is one, however often the debugger is displayed.

    It closes once every output that showed it has been cleared.

    Attributes:
        _shown_by: For the id of each cell whose output shows this panel, the execution that did.
        _saved: The saved view's HTML, as last published.
        _next_save: Publishes it again, once frames have stopped coming.
    """

    def __init__(self, debugger: Debugger, shell: Any) -> None:
        self._debugger, self._shell = debugger, shell
        self._saved, self._next_save = "", _Later(self._save)
        self._shown_by: dict[str | None, str | None] = {}
        super().__init__(debugger)
        shell.events.register("post_run_cell", self._after_cell)
        on_idle_interrupt(shell, self._controls.stop_own_move)

    def show(self) -> None:
        """Display the panel and its saved view under the running cell."""
        self._send()
        with self._lock:
            self._saved = self._saved_html()
            bundle, metadata = self._widget._repr_mimebundle_() or ({}, {})
            self._shell.display_pub.publish(bundle, metadata)
            publish(self._shell, self._saved, "<Debugger>", self._widget.saved_view)
        cell, execution = running_cell(self._shell)
        self._shown_by[cell] = execution

    def _close_if_cleared(self) -> None:
        """Running a cell again clears its output, which may be the last that showed this panel."""
        cell, execution = running_cell(self._shell)
        if cell and self._shown_by.get(cell, execution) != execution:
            del self._shown_by[cell]
            if not self._shown_by:
                self.close()
                forget_result(self._shell, self._debugger)

    def close(self) -> None:
        self._shell.events.unregister("post_run_cell", self._after_cell)
        super().close()

    def _after_frame(self) -> None:
        self._next_save.cancel()
        self._next_save.ask(_SAVE_SECONDS)

    def _saved_html(self) -> str:
        return saved_view(self._feed.view, self._controls.scene.picture, self._widget.saved_view)

    def _save(self) -> None:
        """Bring the saved view up to date, if a frame has been sent since it was published."""
        with self._lock:
            if (
                self._next_save.cancel()
                and not self.closed
                and (html := self._saved_html()) != self._saved
            ):
                self._saved = html
                publish(self._shell, html, "<Debugger>", self._widget.saved_view, update=True)

    def _after_cell(self, result: object) -> None:
        if isinstance(getattr(result, "error_in_exec", None), KeyboardInterrupt):
            self._controls.stop_own_move()
        self._close_if_cleared()
        self._send()
        self._save()
