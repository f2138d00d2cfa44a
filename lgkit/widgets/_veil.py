"""Keep secrets out of all that goes to a browser.

Each secret gives way to a numbered mark. A field may be sent back with marks in it, and they are
then replaced by what they stand for, so that editing a text does not spoil the key in it.
"""

import re
from collections.abc import Callable, Collection
from typing import Any

_MARK = re.compile(r"‹secret \d+›")
_FORMS = re.compile(
    r"\b(?P<a>sk-[\w-]{16,})|\bBearer (?P<b>[\w.~+/-]{16,})|://[^/\s:@]*:(?P<c>[^/\s@]+)@"
    r"|(?i:api.?key|passw(?:or)?d|secret|(?:access|auth).?token)"
    r"""(?:["']?(?:=|: ?)["'](?P<d>[^"'\n]{4,})|=(?P<e>[^\s&"',)]{4,}))"""
)
_SHORTEST_STUMP = 6


class Veil:
    """Hides the secrets that `known` returns, and whatever has the form of one."""

    def __init__(self, known: Callable[[], Collection[str]]) -> None:
        self._known = known
        self._marks: dict[str, str] = {}

    def hide(self, described: Any) -> Any:
        """Return a copy of some JSON without secrets."""
        secrets = sorted(self._known(), key=len, reverse=True)
        seen: dict[str, str] = {}

        def hidden(text: str) -> str:
            if len(text) < _SHORTEST_STUMP:
                return text
            if text not in seen:
                seen[text] = self._hidden(text, secrets)
            return seen[text]

        return _each_text(described, hidden)

    def lift(self, action: Any) -> Any:
        """Return an action with the secret in place of each mark."""
        secrets = {mark: secret for secret, mark in list(self._marks.items())}
        return _each_text(action, lambda text: _MARK.sub(lambda m: secrets.get(m[0], m[0]), text))

    def _mark(self, secret: str) -> str:
        return self._marks.setdefault(secret, f"‹secret {len(self._marks) + 1}›")

    def _hidden(self, text: str, secrets: list[str]) -> str:
        text = _FORMS.sub(self._without_form, text)
        for secret in secrets:
            if secret[:_SHORTEST_STUMP] in text:
                pieces = text.replace(secret, self._mark(secret)).split("…")
                text = "…".join([*(self._uncut(each, secret) for each in pieces[:-1]), pieces[-1]])
        return text

    def _uncut(self, piece: str, secret: str) -> str:
        """Hide the start of a secret at the end of a text that was cut short."""
        start = piece.rfind(secret[:_SHORTEST_STUMP])
        stump = piece[start:].removesuffix("\n")
        is_cut = start >= 0 and secret.startswith(stump)
        return piece[:start] + self._mark(stump) + piece[start + len(stump) :] if is_cut else piece

    def _without_form(self, match: re.Match[str]) -> str:
        group = match.lastgroup or 0
        start, end = (at - match.start() for at in match.span(group))
        return match[0][:start] + self._mark(match[group]) + match[0][end:]


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    return [_each_text(item, change) for item in value] if isinstance(value, list) else value
