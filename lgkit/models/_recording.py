"""Read and write the JSON file behind `recorded`.

The file lists *exchanges*: a request, the reply to it, and the model that gave the reply. The
Pydantic classes here are its format. A write replaces the whole file at once, so a reader never
sees half of one.
"""

import json
import os
import threading
import unicodedata
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from lgkit.models._request_key import digest

# One lock for all recordings, since several models in parallel nodes may write to the same file.
_lock = threading.RLock()


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Request(_Strict):
    messages: list[dict[str, Any]]
    settings: dict[str, Any] = {}

    def key(self) -> str:
        return digest([self.plain_messages(), self.settings])

    def plain_messages(self) -> list[dict[str, Any]]:
        """Return the messages with Unicode forms, line ends and outer spaces made uniform."""
        return [{name: _plain(value) for name, value in turn.items()} for turn in self.messages]


def _plain(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return unicodedata.normalize("NFC", value).replace("\r\n", "\n").strip()


class _ToolCall(_Strict):
    name: str
    args: dict[str, Any]
    id: str | None


class _InvalidToolCall(_Strict):
    name: str | None
    args: str | None
    id: str | None


class _Usage(_Strict):
    input_tokens: int
    output_tokens: int
    total_tokens: int


class Reply(_Strict):
    content: str | list[Any]
    tool_calls: list[_ToolCall] = []
    invalid_tool_calls: list[_InvalidToolCall] = []
    usage_metadata: _Usage | None = None


class Exchange(_Strict):
    model: dict[str, Any]
    request: Request
    reply: Reply


class _File(_Strict):
    lgkit_recording: Literal[1]
    exchanges: list[Exchange]


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._exchanges: dict[str, Exchange] = {}
        self._version_read: tuple[int, ...] | None = None

    def exchanges(self) -> dict[str, Exchange]:
        """Return the file's exchanges by request key, reading it again only if it changed."""
        with _lock:
            if not self.path.exists():
                return {}
            stat = self.path.stat()
            version = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
            if version != self._version_read:
                found = self._read() if stat.st_size else []
                self._exchanges = {exchange.request.key(): exchange for exchange in found}
                self._version_read = version
            return self._exchanges

    def add(self, exchange: Exchange) -> None:
        with _lock:
            exchanges = {**self.exchanges(), exchange.request.key(): exchange}
            content = _File(lgkit_recording=1, exchanges=list(exchanges.values()))
            text = json.dumps(
                content.model_dump(exclude_defaults=True), ensure_ascii=False, indent=1
            )
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_name(f".{self.path.name}.{os.getpid()}")
            draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
            draft.replace(self.path)

    def explain_missing(self, request: Request) -> str:
        """Say where `request` departs from the recorded request that is most like it."""
        asked = request.plain_messages()

        def shared(other: Request) -> int:
            pairs = zip(asked, other.plain_messages(), strict=False)
            return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)])

        nearest = max(
            (exchange.request for exchange in self.exchanges().values()),
            key=lambda other: (other.plain_messages() == asked, shared(other)),
            default=None,
        )
        if nearest is None:
            return "The recording is empty."
        if nearest.plain_messages() == asked:
            ours, theirs = request.settings, nearest.settings
            names = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
            return f"These messages were recorded, but with different {' and '.join(names)}."
        at = shared(nearest)
        return (
            f"Its message {at + 1} is {describe(asked[at : at + 1])}, where the nearest recorded "
            f"request has {describe(nearest.messages[at : at + 1])}."
        )

    def _read(self) -> list[Exchange]:
        try:
            return _File.model_validate(json.loads(self.path.read_bytes())).exchanges
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}"
        except ValueError as error:
            cause = f"not JSON in UTF-8: {error}"
        raise ValueError(
            f"{self.path} cannot be read as a recording ({cause}). Mend it, or record a new file."
        )


def describe(turns: list[dict[str, Any]]) -> str:
    """Quote the last of `turns`."""
    if not turns:
        return "nothing"
    said = repr(turns[-1].get("tool_calls") or turns[-1].get("content"))
    return f"{turns[-1].get('role')}: {said if len(said) <= 300 else f'{said[:200]}…{said[-100:]}'}"
