"""Keep the exception that an error handler was given, so that a later call can give it again.

Savers refuse exceptions. So one is kept as data: the names of its classes, its message, and those
of its arguments and attributes that can be stored. Rebuilding it imports nothing, and does not call
the class's `__init__`. Its traceback is lost.
"""

from contextlib import suppress
from typing import Any

from lgkit.checkpoint._codec import DiskCodec
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, thaw


def freeze_error(error: BaseException, thread: Thread) -> Stored:
    def can_be_stored(value: Any) -> bool:
        """A thread in memory takes more than a file does, and may be saved to one later."""
        try:
            DiskCodec().encode(value)
            thaw(thread.freezer.freeze(value), thread.codec)
        except Exception:
            return False
        return True

    message = type(error).__name__
    with suppress(Exception):
        message = str(error)
    classes = [_name(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]
    args = error.args if can_be_stored(error.args) else (message,)
    attributes = {name: value for name, value in vars(error).items() if can_be_stored(value)}
    return thread.freezer.freeze((classes, message, args, attributes))


def live_error(stored: Stored, thread: Thread) -> Exception:
    """Return an exception with the same message, of the nearest class that can be rebuilt."""
    classes, message, args, attributes = thaw(stored, thread.codec)
    known = _exception_classes()
    for kind in filter(None, map(known.get, classes)):
        for arguments in (args, (message,)):
            with suppress(Exception):
                error = kind.__new__(kind, *arguments)
                error.args = tuple(arguments)
                vars(error).update(attributes)
                if str(error) == message:
                    return error
    return Exception(message)


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _exception_classes() -> dict[str, type[Exception]]:
    """Return those that this process has defined. Of two with one name, the later counts."""
    found = [Exception]
    for kind in found:
        found += kind.__subclasses__()
    return {_name(kind): kind for kind in found}
