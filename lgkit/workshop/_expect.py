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
    """Print the error of this kind that the block raises. Any other error escapes."""
    try:
        yield
    except kind as error:
        # A notebook would break a long line in the middle of a word.
        print(*(textwrap.fill(line, _COLUMNS) for line in describe(error).splitlines()), sep="\n")
    else:
        # A real model, or a learner's edit, may well avoid the error.
        print(f"No {kind.__name__} this time.")
