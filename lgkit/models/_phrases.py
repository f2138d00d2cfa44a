"""Find a script's phrases in a message, and fill the blanks of its replies.

A *phrase* is a key of the script, such as "I am {name}". The `{name}` is a *blank*: it matches some
of the user's words, and a reply that has the same blank gets those words.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from lgkit.models._chat import Calls

# A blank is `{name}` or `{name:kind}`. Other braces are text, so a reply can hold JSON or code.
_BLANK = re.compile(r"\{([^\W\d]\w*)(?::([^{}\s\"']+))?\}")
_NUMBER = r"(?<![\d.])-?\d+(?:,\d{3})*(?:\.\d+)?"
# A blank stays within a clause. The marks inside "3.5", "1,200" and "9:30" do not end one.
_IN_CLAUSE = r"(?:[^,.;:!?。、\n]|(?<=[0-9a-z])[.:](?=[0-9a-z])|(?<=\d),(?=\d))"
_CLAUSE_START = r"(?<![^,.;:!?。、\n])(?!\n)"
_LONGEST_BLANK = 200  # Keeps a search linear in the length of the message.
_WIDE = "[\u2e80-\u9fff]"
# Turns full-width forms and curly quotes into ASCII. Each character becomes exactly one, so a
# position in the result is also a position in the text as it was typed.
_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(typed): ord(plain) for typed, plain in zip("‘’“”", "''\"\"", strict=True)
}
_AROUND_A_VALUE = "\"'‘’“”「」"


class Phrase:
    """Words to look for in a message, ignoring case, spacing and full-width forms."""

    def __init__(self, source: str | re.Pattern[str]) -> None:
        self._typed = isinstance(source, str)
        self._pattern = _compile(source) if isinstance(source, str) else source
        kinds = _BLANK.findall(source) if isinstance(source, str) else []
        self._numbers = {name for name, kind in kinds if kind}
        self.blanks = set(self._pattern.groupindex)

    def find(self, text: str) -> dict[str, Any] | None:
        """Return the value of each blank, or None when the phrase is not in `text`."""
        text = unicodedata.normalize("NFC", text)
        match = self._pattern.search(text.translate(_PLAIN_FORMS) if self._typed else text)
        if match is None:
            return None
        return {
            name: _number(value)
            if name in self._numbers
            else text[slice(*match.span(name))].strip().strip(_AROUND_A_VALUE)
            for name, value in match.groupdict().items()
            if value is not None
        }


def _number(text: str) -> int | float:
    digits = text.replace(",", "")
    return float(digits) if "." in digits else int(digits)


def _compile(phrase: str) -> re.Pattern[str]:
    phrase = unicodedata.normalize("NFC", phrase)
    plain = phrase.translate(_PLAIN_FORMS).strip().rstrip(".!?。") or phrase.strip()
    *pieces, tail = _BLANK.split(plain)
    names = pieces[1::3]
    if not plain or len(set(names)) < len(names):
        raise ValueError(
            f"The script's phrase {phrase!r} is empty or repeats a blank. Give each blank its own "
            "name, and use ... as the key for anything else."
        )
    head, *following = [*pieces[::3], tail]
    pattern = _words(head).removeprefix(r"\s*+")
    for name, kind, words in zip(names, pieces[2::3], following, strict=True):
        if kind not in (None, "number"):
            raise ValueError(
                f"The script's phrase {phrase!r} has a blank of kind {kind!r}. "
                f"Write {{{name}}} or {{{name}:number}}."
            )
        length = "+" if name == names[-1] and not words else f"{{1,{_LONGEST_BLANK}}}?"
        blank = f"(?P<{name}>{_NUMBER if kind else _IN_CLAUSE + length}){_words(words)}"
        start = "" if kind or pattern else _CLAUSE_START
        # A blank ends where the words after it first appear. The atomic group `(?>...)` keeps the
        # search from going back to try longer ones, which could take very long.
        pattern += start + (f"(?>{blank})" if words.strip() else blank)
    return re.compile(pattern, re.IGNORECASE)


def _words(text: str) -> str:
    """Return a pattern for `text` as whole words, so that "hi" is not found in "this".

    Chinese has no spaces between its words, so its characters match anywhere.
    """
    pattern = r"\s*+"
    for word in re.findall(rf"{_WIDE}|(?:(?!{_WIDE})[^\W\d_])+|\d+|\S", text):
        edge = r"\d" if word.isdigit() else rf"(?!{_WIDE})[^\W\d_]"
        whole = re.match(edge, word)
        pattern += rf"(?<!{edge}){word}(?!{edge})\s*+" if whole else re.escape(word) + r"\s*+"
    return pattern


def _map_text(reply: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(reply, str):
        return change(reply)
    if isinstance(reply, Calls):
        calls = tuple((name, _map_text(arguments, change)) for name, arguments in reply.calls)
        return Calls(calls, str(change(reply.text)))
    if isinstance(reply, dict):
        return {key: _map_text(value, change) for key, value in reply.items()}
    if isinstance(reply, list | tuple):
        return [_map_text(item, change) for item in reply]
    return reply


def blanks_in(reply: Any) -> set[str]:
    names: set[str] = set()
    _map_text(reply, lambda text: names.update(name for name, _ in _BLANK.findall(text)))
    return names


def fill(reply: Any, values: Mapping[str, Any]) -> Any:
    """Fill the blanks in `reply`. An argument that is only a number's blank stays a number."""

    def fill_text(text: str) -> Any:
        whole = _BLANK.fullmatch(text)
        if whole and not whole[2]:
            return values[whole[1]]
        return _BLANK.sub(lambda blank: format(values[blank[1]], blank[2] or ""), text)

    filled = _map_text(reply, fill_text)
    return str(filled) if isinstance(reply, str) else filled
