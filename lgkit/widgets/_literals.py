"""Read a value as a person types it into a field, and write one for them to edit."""

import ast
import json
import re
import unicodedata
import warnings
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from lgkit._text import preview, suggest, visible

LONGEST = 100_000
_LONGEST_OFFERED = 10_000

_QUOTES = {'"': '"', "'": "'", "“": "”", "”": "”", "‘": "’", "＂": "＂", "＇": "＇", "「": "」"}
_CLOSERS = _QUOTES | {"[": "]", "{": "}", "(": ")", "［": "］", "｛": "｝"}
_PUNCTUATION = str.maketrans("、。【】−", ",.[]-", "\u200b\ufeff")
# An unclosed quote takes the rest of the text, so that no position is scanned twice.
_QUOTED = "|".join(rf"{a}(?:\\.|[^\\{b}])*+(?:{b}|\\?$)" for a, b in _QUOTES.items())
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_NUMBERS = {"nan": float("nan"), "inf": float("inf"), "infinity": float("inf")}
_YES_AND_NO = {"yes": True, "no": False, "是": True, "否": False}
_WRITTEN_AS_TEXT = (Decimal, date, time, UUID, PurePath)


def read(text: str, like: Any = None) -> Any:
    """Return the value that `text` spells, as JSON, a Python literal or bare words.

    `like` is the value that it replaces, if any. A ValueError says what is wrong.
    """
    if len(text) > LONGEST:
        raise ValueError(f"A field takes {LONGEST:,} characters at most. Set this from Python.")
    text = text.replace("\r\n", "\n").strip().strip("\u200b\ufeff").strip()
    if not text:
        raise ValueError('Type a value. For empty text, type "".')
    if isinstance(like, (Enum, *_WRITTEN_AS_TEXT)) and text.casefold() not in ("none", "null"):
        return _converted(_literal(text) if text[0] in _QUOTES else text, like)
    if isinstance(like, bool) and text.casefold() in _YES_AND_NO:
        return _YES_AND_NO[text.casefold()]
    if isinstance(like, str):
        return _in_place_of_text(text)
    try:
        value = _literal(text)
    except ValueError:
        if like is None and not _meant_as_literal(text):
            return text
        if (wanted := _wanted(text, like)) and re.fullmatch(r"[^\W\d][\w ]*", text):
            instead = f"Only if you mean text in its place, put it in quotes: {preview(text)}."
            raise ValueError(f"This takes {wanted}. {instead}") from None
        raise
    return tuple(value) if type(like) is tuple and type(value) is list else value


def _wanted(words: str, like: Any) -> str | None:
    """Say how a value such as `like` is written, to someone who typed `words` in its place."""
    if isinstance(like, bool):
        return "True or False"
    if isinstance(like, int | float):
        return "a number, in digits"
    if isinstance(like, list | tuple):
        return f"a list, such as [{preview(words)}]"
    return f'a dict, such as {{"key": {preview(words)}}}' if isinstance(like, dict) else None


def _in_place_of_text(text: str) -> str | None:
    """Text stays text, whatever it looks like. Only quotes around it all, and `None`, are read."""
    with suppress(ValueError):
        if text[0] in _QUOTES and isinstance(value := _literal(text), str):
            return value
    return None if text == "None" else text


def written(value: Any) -> str | None:
    """Return text that `read` turns back into `value`, or None if it has no short literal."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, _WRITTEN_AS_TEXT):
        return visible(str(value))
    if isinstance(value, str) and _needs_no_quotes(value):
        return value
    text = preview(value, _LONGEST_OFFERED)
    try:
        again = _literal(text)
    except ValueError:
        return None
    return text if preview(again, _LONGEST_OFFERED) == text else None


def _needs_no_quotes(text: str) -> bool:
    """Words are easier to edit as they are, unless they could be taken for something else."""
    if not text or len(text) > _LONGEST_OFFERED or text != text.strip() or text[0] in _CLOSERS:
        return False
    if not text.replace("\n", "").replace("\u3000", "").isprintable():
        return False
    try:
        _literal(text)
    except ValueError:
        return True
    return False


def _meant_as_literal(text: str) -> bool:
    """Tell `{"a": 1` and `[1,, 2]`, which are slips, from `[urgent] call me`, which is text."""
    closer = _CLOSERS.get(text[0])
    if closer is None or (text[0] == "(" and text[-1] != ")"):
        return False
    if text[0] in "[［{｛" and text.count(text[0]) > text.count(closer):
        return True
    return text.endswith(closer) or closer not in text[1:]


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    pieces = re.split(f"({_QUOTED})", text, flags=re.DOTALL)
    source = "".join(_string(p) if i % 2 else _syntax(p) for i, p in enumerate(pieces)).strip()
    try:
        with warnings.catch_warnings(action="ignore"):  # About the backslash in "C:\data".
            tree = ast.parse(source, mode="eval").body
        if isinstance(tree, ast.Tuple) and not source.startswith("("):
            raise _Unreadable("Write a number without commas, and a list in [brackets].")
        return ast.literal_eval(_Words().visit(tree))
    except _Unreadable:
        raise
    except SyntaxError as error:
        reason = re.split(r"[;.]| \(detected", error.msg)[0]
    except (RecursionError, MemoryError):
        reason = "it is nested too deeply"
    except TypeError as error:
        reason = str(error)
    except ValueError:
        reason = "calls and arithmetic are not run here"
    raise _Unreadable(f"That is neither JSON nor a Python literal: {reason}.")


class _Unreadable(ValueError):
    pass


def _string(quoted: str) -> str:
    opening, closing = quoted[0], _QUOTES[quoted[0]]
    if len(quoted) < 2 or not quoted.endswith(closing):
        raise _Unreadable(f"The quote {opening} is never closed.")
    if opening not in "\"'":
        inner = re.sub(r'\\.|"', lambda m: '\\"' if m[0] == '"' else m[0], quoted[1:-1])
        quoted = f'"{inner}"'
    return quoted.replace("\n", "\\n")


def _syntax(between_strings: str) -> str:
    source = unicodedata.normalize("NFKC", between_strings).translate(_PUNCTUATION)
    if "#" in source:
        raise _Unreadable("A # is only allowed inside quotes.")
    return source


class _Words(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        known = _WORDS | _NUMBERS
        if node.id.casefold() not in known:
            raise _Unreadable(f'If {node.id} is text, put it in quotes: "{node.id}".')
        return ast.Constant(known[node.id.casefold()])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node


def _converted(text: Any, like: Any) -> Any:
    kind = type(like)
    if isinstance(like, Enum):
        for name, member in kind.__members__.items():
            if text in (name, f"{kind.__name__}.{name}", str(member.value)):
                return member
        raise ValueError(f"{kind.__name__} has no {text!r}. {suggest(text, kind.__members__)}")
    try:
        if not isinstance(like, PurePath):
            text = unicodedata.normalize("NFKC", text)
        return kind.fromisoformat(text) if isinstance(like, datetime | date | time) else kind(text)
    except (ValueError, TypeError, ArithmeticError):
        raise ValueError(f"That is not a {kind.__name__}. Write it like {like}.") from None
