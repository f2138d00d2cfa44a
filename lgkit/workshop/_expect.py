"""Provoke an error on purpose, show it, and let the notebook run on."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

_COLUMNS = 88
_TASK_ID = re.compile(r" and id '[\w-]+'$")


def describe(error: BaseException) -> str:
    """Return an error's kind, message and notes, without the traceback."""
    # str() of a KeyError is the repr of its message, which would garble a sentence.
    sentence = isinstance(error, KeyError) and error.args and " " in str(error.args[0])
    message = error.args[0] if sentence else error
    notes = (_TASK_ID.sub("", note) for note in getattr(error, "__notes__", ()))
    return "\n".join([f"{type(error).__name__}: {message}", *notes])


@contextmanager
def expect(kind: type[Exception]) -> Iterator[None]:
    """Print the error that a `with` block raises on purpose, and let the notebook run on.

    If the block raises nothing, a line says so.

    Args:
        kind: The class of the expected error. Any other error is raised as usual.

    Example:
        with expect(GraphRecursionError):
            graph.invoke({}, {"recursion_limit": 5})
    """
    try:
        yield
    except kind as error:
        # A notebook would break a long line in the middle of a word.
        print(*(textwrap.fill(line, _COLUMNS) for line in describe(error).splitlines()), sep="\n")
    else:
        # This is no failure, since a real model or a learner's edit may avoid the error.
        print(f"No {kind.__name__} this time.")
