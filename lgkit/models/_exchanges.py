"""A recording's exchanges in memory: find the one for a request, and write a new one briefly."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from lgkit.models._recorded_settings import of_version_1
from lgkit.models._recording_format import Exchange, Reply, Stretch, WrittenRequest, written
from lgkit.models._request_key import digest

_MOST_MESSAGES = 100_000
_SHORTEST_REFERRED_TO = 200
"""Fewer characters are written again, which is easier to read and to edit."""


@dataclass
class Request:
    """A request in full.

    Attributes:
        marks: For each message, a digest that ignores Unicode forms, line ends and outer spaces.
    """

    messages: list[dict[str, Any]]
    settings: dict[str, Any]
    marks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.marks = self.marks or [*map(_mark, self.messages)]

    def key(self, settings: dict[str, Any] | None = None) -> str:
        return digest(["".join(self.marks), self.settings if settings is None else settings])


def _mark(message: dict[str, Any]) -> str:
    return digest({name: _plain(value) for name, value in message.items()})[:32]


def _plain(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return unicodedata.normalize("NFC", value).replace("\r\n", "\n").strip()


@dataclass
class _Entry:
    exchange: Exchange
    request: Request

    @cached_property
    def text(self) -> bytes:
        return written(self.exchange)


class Exchanges:
    """The exchanges of one file, in its order. A fault in their references is a `ValueError`.

    Attributes:
        _places: For a message's mark, the latest exchange that has it, and its first index there.
        _with_settings: For a digest of settings, the first exchange that has them.
    """

    def __init__(self, exchanges: list[Exchange]) -> None:
        self._entries: list[_Entry] = []
        self._by_id: dict[int, Request] = {}
        self._by_key: dict[str, int] = {}
        self._places: dict[str, tuple[int, int]] = {}
        self._with_settings: dict[str, int] = {}
        for exchange in exchanges:
            self._append(exchange)

    def find(self, request: Request) -> Exchange | None:
        """Return the exchange that answers a request.

        One from version 1 does so whatever the settings that it did not write down.
        """
        exact = self._at(request.key())
        if exact and exact.reply:
            return exact
        old = self._at(request.key(of_version_1(request.settings)))
        return old if old and old.from_version_1 and old.reply else None

    def _at(self, key: str) -> Exchange | None:
        return self._entries[self._by_key[key]].exchange if key in self._by_key else None

    def put(self, model: dict[str, Any], request: Request, reply: Reply) -> None:
        """Add an exchange, or give a new reply to the one that has this request."""
        if (index := self._by_key.get(request.key())) is not None:
            old = self._entries[index]
            new = Exchange(
                id=old.exchange.id, model=model, request=old.exchange.request, reply=reply
            )
            self._entries[index] = _Entry(new, old.request)
            return
        brief = WrittenRequest(messages=list(self._shortened(request)), settings=request.settings)
        earlier = self._with_settings.get(digest(request.settings))
        if earlier is not None and _is_long(request.settings):
            brief.settings_of, brief.settings = earlier, {}
        number = max(self._by_id, default=0) + 1
        self._append(Exchange(id=number, model=model, request=brief, reply=reply))

    def texts(self) -> list[bytes]:
        return [entry.text for entry in self._entries]

    def _shortened(self, request: Request) -> Iterator[Stretch | dict[str, Any]]:
        at = 0
        while at < len(request.marks):
            length = 0
            if place := self._places.get(request.marks[at]):
                number, start = place
                length = _shared(request.marks[at:], self._by_id[number].marks[start:])
            messages = request.messages[at : at + (length or 1)]
            if length and _is_long(messages[:_SHORTEST_REFERRED_TO]):
                yield Stretch(messages_of=number, first=start + 1, last=start + length)
            else:
                yield from messages
            at += len(messages)

    def _append(self, exchange: Exchange) -> None:
        request, number = self._in_full(exchange.request), exchange.id
        if number in self._by_id:
            raise ValueError(f"two exchanges have the id {number}")
        self._by_key[request.key()] = len(self._entries)
        self._entries.append(_Entry(exchange, request))
        if number is not None:
            self._by_id[number] = request
            self._with_settings.setdefault(digest(request.settings), number)
            for index in reversed(range(len(request.marks))):
                self._places[request.marks[index]] = number, index

    def _in_full(self, brief: WrittenRequest) -> Request:
        earlier = {} if brief.settings_of is None else self._earlier(brief.settings_of).settings
        full = Request([], earlier | brief.settings)
        for item in brief.messages:
            if isinstance(item, Stretch):
                source = self._earlier(item.messages_of)
                if not 1 <= item.first <= item.last <= len(source.messages):
                    raise ValueError(
                        f"a request refers to the messages {item.first} to {item.last} of exchange "
                        f"{item.messages_of}, which has {len(source.messages)}"
                    )
                full.messages += source.messages[item.first - 1 : item.last]
                full.marks += source.marks[item.first - 1 : item.last]
            else:
                full.messages.append(item)
                full.marks.append(_mark(item))
            if len(full.messages) > _MOST_MESSAGES:
                raise ValueError(f"a request has more than {_MOST_MESSAGES:,} messages")
        return full

    def _earlier(self, number: int) -> Request:
        if number not in self._by_id:
            raise ValueError(
                f"a request refers to exchange {number}, but none before it has that id; to drop "
                'an exchange that others refer to, take out only its "reply"'
            )
        return self._by_id[number]

    def explain_missing(self, request: Request) -> str:
        """Say where `request` departs from the recorded request that is most like it."""
        nearest = max(
            (entry.request for entry in self._entries if entry.exchange.reply),
            key=lambda other: (other.marks == request.marks, _shared(request.marks, other.marks)),
            default=None,
        )
        if request.key() in self._by_key:
            return "Its reply has been taken out of the file."
        if nearest is None:
            return "The recording is empty."
        if nearest.marks == request.marks:
            ours, theirs = request.settings, nearest.settings
            names = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
            return f"These messages were recorded, but with different {' and '.join(names)}."
        at = _shared(request.marks, nearest.marks)
        return (
            f"Its message {at + 1} is {describe(request.messages[at : at + 1])}, where the nearest "
            f"recorded request has {describe(nearest.messages[at : at + 1])}."
        )


def _shared(marks: list[str], others: list[str]) -> int:
    """Count the messages with which two lists both begin."""
    return len([*takewhile(bool, map(str.__eq__, marks, others))])


def _is_long(data: Any) -> bool:
    return len(json.dumps(data, ensure_ascii=False)) >= _SHORTEST_REFERRED_TO


def describe(turns: list[dict[str, Any]]) -> str:
    """Quote the last of `turns`."""
    if not turns:
        return "nothing"
    said = repr(turns[-1].get("tool_calls") or turns[-1].get("content"))
    return f"{turns[-1].get('role')}: {said if len(said) <= 300 else f'{said[:200]}…{said[-100:]}'}"
