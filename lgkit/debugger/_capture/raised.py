"""Keep an exception as plain data, and make from that one which a program takes for the same.

A program tells exceptions apart by their class, their text and a few attributes. No module is
imported for a class: one that the program can name in an `except` is loaded already.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from lgkit.debugger._secrets import is_secret, without_secrets

_DEEPEST = 4


def noted(error: BaseException, secrets: tuple[str, ...]) -> dict[str, Any]:
    """Return what is to be kept of an exception. It quotes no secret."""

    def plain(value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            return without_secrets(str(value), secrets)
        if isinstance(value, dict) and depth < _DEEPEST:
            named = (pair for pair in value.items() if not is_secret(*pair, secrets))
            return {str(name): plain(part, depth + 1) for name, part in named}
        if isinstance(value, list | tuple) and depth < _DEEPEST:
            return [plain(part, depth + 1) for part in value]
        return value if type(value) in (bool, int, float) else None

    classes = [kind for kind in type(error).__mro__ if issubclass(kind, Exception)]
    note: dict[str, Any] = {"classes": [[kind.__module__, kind.__name__] for kind in classes]}
    with suppress(Exception):  # A record never fails a call.
        note |= plain({"text": str(error), "repr": repr(error), "args": error.args})
        note["attributes"] = plain({k: v for k, v in vars(error).items() if k[0] != "_"})
        note["status"] = int(error.response.status_code)  # type: ignore[attr-defined]
    return note


def made_again(note: Mapping[str, Any]) -> Exception:
    """Return an exception of the nearest class that is loaded, with the same name and text."""
    module, name = note["classes"][0]
    text, loaded = note.get("text", ""), list(dict.fromkeys(_classes_below(Exception)))
    members = {
        "__module__": module,
        "__str__": lambda self: text,
        "__repr__": lambda self: note.get("repr", name),
        "is_made_again": True,
    }
    error: Exception = type(name, (Exception,), members)()
    for home, each in note["classes"]:
        # A cell that ran again leaves several classes, and code may have moved out of a notebook.
        namesakes = [kind for kind in loaded if kind.__name__ == each]
        bases = [kind for kind in namesakes if kind.__module__ == home] or namesakes
        with suppress(TypeError):  # Some classes allow no subclass.
            if bases:
                made: Any = type(name, tuple(reversed(bases)), members)
                error = made.__new__(made, *note.get("args", ()))
                break
    error.args = tuple(note.get("args", ()))
    vars(error).update(note.get("attributes", {}))
    if "status" in note:
        vars(error)["response"] = SimpleNamespace(status_code=note["status"], headers={})
    return error


def _classes_below(kind: type[Exception]) -> Iterator[type]:
    if "is_made_again" not in vars(kind):
        yield kind
        for each in kind.__subclasses__():
            yield from _classes_below(each)
