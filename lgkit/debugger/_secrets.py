"""Tell keys, passwords and tokens from other values, so that they reach no file and no page."""

import re
from typing import Any

_SECRET_NAME = re.compile(
    r"(?i:api.?key|secret|passw(or)?d|passphrase|credential|authorization|cookie"
    r"|(^|[_ .-])(keys?|tokens?|pwd|auth)$)|[a-z](Keys?|Tokens?)$"
)
_SECRET_TEXT = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|\b(sk-|Bearer )[\w.-]{8}|PRIVATE KEY-----"
    r"|(?i:\b(password|pwd|api.?key|token)=\S)"
)
_WHOLE_SECRET = re.compile(
    r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)|\b(sk-|Bearer )[\w.*-]{8,}"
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


def without_secrets(text: str, secrets: tuple[str, ...]) -> str:
    """Return a text with `***` for each of these secrets, and for what has the form of one."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short one, such as a local server's "none", may be a part of an ordinary word.
        edge = r"\b" if len(secret) < _SHORT and secret.isalnum() else ""
        text = re.sub(edge + re.escape(secret) + edge, "***", text)
    return _WHOLE_SECRET.sub("***", text)
