"""The live panel in a notebook, with a saved view beneath it that the panel hides."""

import logging
import threading
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, ClassVar
from uuid import uuid4

import anywidget
import traitlets

from lgkit.debugger import Debugger
from lgkit.widgets._assets import script, styles
from lgkit.widgets._controls import Controls
from lgkit.widgets._notebook import publish
from lgkit.widgets._patch import Json, difference
from lgkit.widgets._still import still

_FRAME_SECONDS = 0.06
_STILL_SECONDS = 1.0


class _Widget(anywidget.AnyWidget):
    _esm = script("live.js")
    _css = styles()
    snapshot = traitlets.Dict().tag(sync=True)
    patch = traitlets.Dict().tag(sync=True)
    saved_view = traitlets.Unicode().tag(sync=True)

    def __repr__(self) -> str:
        return "<Debugger panel>"


class _Later:
    """Calls a function once, a while after it was first asked for."""

    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        # Some kernels can only publish from a context that a cell has been run in.
        self._context = copy_context()

    def ask(self, seconds: float) -> None:
        with self._lock:
            if self._timer is None:
                self._timer = threading.Timer(seconds, self._context.copy().run, [self._call])
                self._timer.daemon = True
                self._timer.start()

    def cancel(self) -> bool:
        with self._lock:
            timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
        return timer is not None


class Panel:
    """One for each debugger, however often that is displayed."""

    _by_cell: ClassVar[dict[str, tuple[str, list["Panel"]]]] = {}

    def __init__(self, debugger: Debugger, shell: Any) -> None:
        self._shell = shell
        self._lock = threading.RLock()
        self._next_frame, self._next_still = _Later(self._send), _Later(self._save)
        self._frame_seconds = _FRAME_SECONDS
        self._controls = Controls(debugger, self._repaint)
        self._stale, self._saved, self._showings, self.closed = False, "", 0, False
        with self._lock:
            self._view, self._revision = self._controls.describe(), 0
            self._widget = _Widget(
                snapshot=self._snapshot(), patch={"revision": 0}, saved_view=f"lgk-{uuid4().hex}"
            )
        self._widget.on_msg(self._on_message)
        shell.events.register("post_run_cell", self._after_cell)

    def show(self) -> None:
        self._send()
        with self._lock:
            self._saved = self._still()
            bundle, metadata = self._widget._repr_mimebundle_() or ({}, {})
            self._shell.display_pub.publish(bundle, metadata)
            publish(self._shell, self._saved, "<Debugger>", self._widget.saved_view)
        self._replace_earlier_run()

    def _replace_earlier_run(self) -> None:
        """Running a cell again clears its output, so let go of the debuggers that it showed."""
        self._showings += 1
        request = self._shell.get_parent()
        if cell := request.get("metadata", {}).get("cellId"):
            run = request["header"]["msg_id"]
            earlier_run, panels = self._by_cell.get(cell, (run, []))
            self._by_cell[cell] = run, [*panels, self] if earlier_run == run else [self]
            for panel in panels if earlier_run != run else ():
                panel._showings -= 1
                if not panel._showings:
                    panel._close()

    def _close(self) -> None:
        with self._lock:
            self.closed = True
            self._controls.close()
            self._shell.events.unregister("post_run_cell", self._after_cell)
            self._widget.layout.close()
            self._widget.close()

    def _snapshot(self) -> Json:
        return {"revision": self._revision, "view": self._view}

    def _still(self) -> str:
        return still(self._view, self._controls.scene.picture, self._widget.saved_view)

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
        with self._lock:
            self._next_frame.cancel()
            if self.closed or not self._stale:
                return
            self._stale, started = False, time.thread_time()
            try:
                view = self._controls.describe()
            except Exception as error:
                logging.getLogger("lgkit").exception("The panel could not describe the run.")
                view = self._controls.apologise(self._view, error)
            if changed := difference(self._view, view):
                self._view, self._revision = view, self._revision + 1
                # Changed in place, it is not sent, but a page that is reloaded gets the latest.
                self._widget.snapshot.update(self._snapshot())
                self._widget.patch = {"revision": self._revision, "view": changed}
                self._next_still.cancel()
                self._next_still.ask(_STILL_SECONDS)
            # Painting must leave most of the time to a run that is under way.
            self._frame_seconds = max(_FRAME_SECONDS, 3 * (time.thread_time() - started))

    def _save(self) -> None:
        with self._lock:
            if (
                self._next_still.cancel()
                and not self.closed
                and (html := self._still()) != self._saved
            ):
                self._saved = html
                publish(self._shell, html, "<Debugger>", self._widget.saved_view, update=True)

    def _after_cell(self, _result: object) -> None:
        self._send()
        self._save()
