"""Keep what each task prints apart, even when tasks run side by side.

A node's exception, with the user's frames only.
"""

import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import StackSummary, TracebackException, walk_tb
from types import TracebackType
from typing import Any

from lgkit._introspect import ipython_shell

sink: ContextVar[Callable[[str], bool] | None] = ContextVar("lgkit_sink", default=None)
"""Takes printed text, and says whether it should reach the real stream too."""

_STREAMS = ("stdout", "stderr")


class _Router:
    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        take = sink.get()
        if take is None or not isinstance(text, str) or take(text):
            self.stream.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)


class SharedPatch:
    """A change to the whole process, which lasts while any step of any debugger needs it."""

    def __init__(self, apply: Callable[[], None], undo: Callable[[], None]) -> None:
        self._apply, self._undo = apply, undo
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo()


def _route() -> None:
    for name in _STREAMS:
        if not isinstance(stream := getattr(sys, name), _Router | None):
            setattr(sys, name, _Router(stream))


def _restore() -> None:
    for name in _STREAMS:
        if isinstance(stream := getattr(sys, name), _Router):
            setattr(sys, name, stream.stream)


routed_streams = SharedPatch(_route, _restore)


_LGKIT = os.path.dirname(sys.modules["lgkit"].__file__ or "") + os.sep
_LIBRARIES = (_LGKIT, "<frozen ", sysconfig.get_path("stdlib") + os.sep)
_RUNTIMES = tuple(
    f"{os.sep}{name}{os.sep}" for name in ("langgraph", "langchain_core", "langchain")
)
_LONGEST_HEADLINE = 300


def _is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


def _chosen(filenames: list[str]) -> list[bool]:
    """Where the user's own code is an installed package, drop only the runtimes' frames."""
    own = [not (_is_installed(name) or name.startswith(_LIBRARIES)) for name in filenames]
    if any(own):
        return own
    return [
        _is_installed(name) and not any(part in name for part in (_LGKIT, *_RUNTIMES))
        for name in filenames
    ]


def user_traceback(error: BaseException) -> TracebackType | None:
    links = []
    link = error.__traceback__
    while link is not None:
        links.append(link)
        link = link.tb_next
    kept = _chosen([frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)])
    for each, keep in zip(reversed(links), reversed(kept), strict=True):
        if keep:
            link = TracebackType(link, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return link


def user_text(error: BaseException) -> str:
    report = TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        kept = _chosen([frame.filename for frame in part.stack])
        part.stack = StackSummary(f for f, keep in zip(part.stack, kept, strict=True) if keep)
        for frame in part.stack:
            frame.filename = _cell_name(frame.filename)
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    # The runtimes' note adds only a task id, which differs in every run.
    text = "".join(line for line in report.format() if not line.startswith("During task with"))
    return re.sub(r'File "(Cell [^"]*)"', r"\1", text)


def _cell_name(filename: str) -> str:
    """IPython compiles a cell under the name of a file that nobody has seen."""
    shell = ipython_shell()
    named = shell and shell.compile.format_code_name(filename)
    return " ".join(named) if named else filename


def headline(error: BaseException) -> str:
    """One line. Pydantic, for one, gives the field and the cause below its first."""
    said = " ".join(str(TracebackException(type(error), error, None, compact=True)).split())
    said = said.partition(" For further information visit")[0]
    if isinstance(error, BaseExceptionGroup):
        said += f", first {headline(error.exceptions[0])}"
    line = type(error).__name__ + (f": {said}" if said else "")
    return line if len(line) <= _LONGEST_HEADLINE else f"{line[:_LONGEST_HEADLINE]}…"


def post_mortem(error: BaseException | None, status: str) -> None:
    if error is None and status == "failed":
        raise RuntimeError("The exception did not outlive its process. step() raises it again.")
    if error is None:
        raise RuntimeError(f"Nothing has failed at the cursor: the status is {status!r}.")
    traceback = user_traceback(error)
    if traceback is None:
        raise RuntimeError(f"The runtime raised this outside your code: {headline(error)}")
    from IPython.core.debugger import Pdb

    debugger = Pdb()
    debugger.reset()
    # Given the exception, its `exceptions` command reaches the causes too.
    chains = hasattr(debugger, "do_exceptions")
    subject = error.with_traceback(traceback) if chains else traceback
    debugger.interaction(None, subject)  # type: ignore[no-untyped-call]


def is_signal(error: BaseException) -> bool:
    """Tell a pause or a `Command.PARENT`, of either runtime, from a failure."""
    return any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
