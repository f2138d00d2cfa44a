"""Show a node's exception with the user's frames only, and open a debugger on it."""

import os
import re
import sys
import sysconfig
from traceback import StackSummary, TracebackException, walk_tb
from types import TracebackType

from lgkit._introspect import ipython_shell
from lgkit.debugger._secrets import without_secrets

_LGKIT = os.path.dirname(sys.modules["lgkit"].__file__ or "") + os.sep
_LIBRARIES = (_LGKIT, "<frozen ", sysconfig.get_path("stdlib") + os.sep)
_RUNTIMES = tuple(
    f"{os.sep}{name}{os.sep}" for name in ("langgraph", "langchain_core", "langchain")
)
_LONGEST_HEADLINE = 300


def _is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


def _chosen(filenames: list[str]) -> list[bool]:
    """Tell, for each frame's file, whether to show it.

    The user's own files are shown. If there are none, their code is an installed package, and then
    only the frames of the runtimes and of Python's library are dropped.
    """
    own = [not (_is_installed(name) or name.startswith(_LIBRARIES)) for name in filenames]
    if any(own):
        return own
    return [
        _is_installed(name) and not any(part in name for part in (_LGKIT, *_RUNTIMES))
        for name in filenames
    ]


def user_traceback(error: BaseException) -> TracebackType | None:
    """Return a copy of the error's traceback that has only the user's frames."""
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
    """Return the error and its causes as Python would print them, with only the user's frames."""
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
    """Return `Cell In[3]` for the temporary file under whose name IPython compiled that cell."""
    shell = ipython_shell()
    # IPython 7 has no such method.
    name_of = shell and getattr(shell.compile, "format_code_name", None)
    named = name_of and name_of(filename)
    return " ".join(named) if named else filename


def headline(error: BaseException, secrets: tuple[str, ...] | None = None) -> str:
    """Return the error in one line. Its lines are joined, as the first alone may say little.

    Given `secrets`, it hides those and all that has the form of one, before the line is cut.
    """
    said = " ".join(str(TracebackException(type(error), error, None, compact=True)).split())
    said = said.partition(" For further information visit")[0]
    if isinstance(error, BaseExceptionGroup):
        said += f", first {headline(error.exceptions[0], secrets)}"
    if secrets is not None:
        said = without_secrets(said, secrets)
    line = type(error).__name__ + (f": {said}" if said else "")
    return line if len(line) <= _LONGEST_HEADLINE else f"{line[:_LONGEST_HEADLINE]}…"


def cause_with(
    line: str, error: BaseException | None, secrets: tuple[str, ...]
) -> BaseException | None:
    """Return the exception that has a headline, among `error` and those that led to it."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        if headline(error, secrets) == line:
            return error
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def post_mortem(error: BaseException | None, status: str) -> None:
    """Open IPython's debugger where `error` was raised, or say why that cannot be done."""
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
