"""Tell keys, passwords and tokens from other values, so that they reach no file and no page."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECRET_NAME = re.compile(
    r"(?i:api.?key|secret|passw(or)?d|passphrase|credential|authorization|cookie"
    r"|(^|[_ .-])(keys?|tokens?|pwd|auth)$)|[a-z](Keys?|Tokens?)$"
)
_KEY = re.compile(r"\b(sk-|Bearer |gh[pousr]_|github_pat_|xox[abps]-|AIza)[\w.*-]{8,}")
_SECRET_TEXT = re.compile(
    rf"://[^/\s:@]*:[^/\s@]+@|{_KEY.pattern}|PRIVATE KEY-----"
    r"|(?i:\b(password|pwd|api.?key|token)=\S)"
)
_WHOLE_SECRET = re.compile(
    rf"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|{_KEY.pattern}"
    r"|(?i:\b(password|pwd|(api.?)?key|token)=[^\s&'\"]+)"
)
_SHORT = 8


def is_secret(name: Any, value: Any, secrets: tuple[str, ...]) -> bool:
    """Tell whether a value is a secret or quotes one. A count, such as `max_tokens`, is none."""
    if hasattr(value, "get_secret_value"):
        return True
    if value is None or isinstance(value, bool) or (isinstance(value, str) and not value):
        return False
    if isinstance(name, str) and _SECRET_NAME.search(name):
        return not (isinstance(value, int | float) and name.lower().endswith("tokens"))
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(text, str):
        return False
    return bool(_SECRET_TEXT.search(text)) or any(secret in text for secret in secrets)


def without_secrets(text: str, secrets: tuple[str, ...], *, by_form: bool = True) -> str:
    """Return a text with `***` for each of these secrets, and for what has the form of one.

    Without `by_form` only a key that is plain to see is hidden too, which leaves code whole.
    """
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short one, such as a local server's "none", may be a part of an ordinary word.
        edge = r"\b" if len(secret) < _SHORT and secret.isalnum() else ""
        text = re.sub(edge + re.escape(secret) + edge, "***", text)
    return (_WHOLE_SECRET if by_form else _KEY).sub("***", text)


def keys_in(fields: Mapping[Any, Any]) -> Iterator[str]:
    """Yield the keys among a model's fields, its headers and its clients."""
    for name, value in fields.items():
        if hasattr(value, "get_secret_value"):
            yield str(value.get_secret_value())
        elif isinstance(value, str) and is_secret(name, value, ()):
            yield from (value, value.removeprefix("Bearer "))
        elif isinstance(value, Mapping):
            yield from keys_in(value)
        elif str(name).endswith("client"):
            yield from keys_in({"api_key": getattr(value, "api_key", None)})
