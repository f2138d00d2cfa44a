"""A field of a form, which holds one named value and keeps its type."""

from math import isfinite
from typing import Any

from lgkit._text import preview
from lgkit.debugger._view import ABSENT
from lgkit.widgets._json import Json, record
from lgkit.widgets._literals import LONGEST, read, written
from lgkit.widgets._words import line

_LONGEST_OFFERED = 10_000
_NOUNS = {
    bool: "True or False",
    str: "text in quotes",
    list: "a list in [brackets]",
    dict: "a dict in {braces}",
}


def field(name: object, value: Any) -> Json:
    """Describe a field. Its `kind` is `text`, `bool`, `literal` or, if read-only, `fixed`."""
    if value is ABSENT:
        return record(name=line(name), kind="literal", text="", hint="not given")
    if _is_plain_text(value):
        return record(name=line(name), kind="text", text=value)
    text = written(value)
    if text is None:
        return record(name=line(name), kind="fixed", text=preview(value, _LONGEST_OFFERED))
    return record(name=line(name), kind="bool" if type(value) is bool else "literal", text=text)


def typed(name: object, text: str, old: Any) -> Any:
    """Return what was typed in place of `old`, as a value of its type, or raise a ValueError."""
    if _is_plain_text(old) and len(text) <= LONGEST:
        return text
    is_number = type(old) in (int, float)
    try:
        value = read(text, None if old is ABSENT else old)
    except ValueError as error:
        if not is_number:
            wanted = f" must be {_NOUNS[type(old)]}." if type(old) in _NOUNS else ":"
            raise ValueError(f"{line(name)}{wanted} {error}") from None
        value = text
    if is_number:
        # A model writes 899 for a float too, so a whole number may become a fraction.
        if type(value) is float and isfinite(value):
            return int(value) if type(old) is int and value.is_integer() else value
        if type(value) is not int:
            raise ValueError(f"{line(name)} must be a number, such as {old}.")
        return type(old)(value)
    if type(old) in _NOUNS and type(value) is not type(old):
        raise ValueError(f"{line(name)} must be {_NOUNS[type(old)]}.")
    return value


def _is_plain_text(value: Any) -> bool:
    """Tell whether a field can show text as it is, with nothing hidden and nothing changed."""
    if type(value) is not str or len(value) > _LONGEST_OFFERED:
        return False
    return value.translate({ord(space): " " for space in "\n\t\u3000"}).isprintable()
