"""The JSON of a recording, as Pydantic classes.

The file lists *exchanges*: a request, the reply to it, and the model that gave the reply. Each
request of a chat repeats the one before, so in version 2 it may refer to an earlier exchange for a
stretch of its messages, and for its settings. Version 1 wrote every request in full.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, ValidationError


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Stretch(_Strict):
    """The messages `first` to `last`, counted from 1, of the request of an earlier exchange."""

    messages_of: int
    first: int
    last: int


def _form(item: Any) -> str:
    refers = isinstance(item, Stretch) or (isinstance(item, dict) and "messages_of" in item)
    return "stretch" if refers else "message"


_Item = Annotated[
    Annotated[Stretch, Tag("stretch")] | Annotated[dict[str, Any], Tag("message")],
    Discriminator(_form),
]


class WrittenRequest(_Strict):
    """`settings_of` names an earlier exchange, whose settings come before these `settings`."""

    messages: list[_Item]
    settings_of: int | None = None
    settings: dict[str, Any] = {}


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
    response_metadata: dict[str, Any] = {}


class Exchange(_Strict):
    """One item of the file.

    Attributes:
        id: What later exchanges call it.
        from_version_1: Whether it was recorded when only some settings were written down.
        reply: None, if a person has taken it out to have it recorded again.
    """

    id: int | None = None
    from_version_1: bool = False
    model: dict[str, Any]
    request: WrittenRequest
    reply: Reply | None = None


class _File(_Strict):
    lgkit_recording: Literal[1, 2]
    exchanges: Annotated[list[Exchange], Field(fail_fast=True)]


def parse(data: bytes) -> list[Exchange]:
    """Return the exchanges of a file of either version. A `ValueError` gives the first fault."""
    try:
        file = _File.model_validate(json.loads(data))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "top level"
        if place == "lgkit_recording" and type(first["input"]) is int and first["input"] > 2:
            raise ValueError(f"it is of version {first['input']}, for a newer lgkit") from None
        raise ValueError(f"{place}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not JSON in UTF-8: {error}") from None
    if file.lgkit_recording == 1:
        for number, exchange in enumerate(file.exchanges, 1):
            exchange.id, exchange.from_version_1 = number, True
    return file.exchanges


def written(exchange: Exchange) -> bytes:
    """Return an exchange as it stands in the file."""
    text = json.dumps(exchange.model_dump(exclude_defaults=True), ensure_ascii=False, indent=1)
    return ("  " + text.replace("\n", "\n  ")).encode(errors="backslashreplace")


def file_of(exchanges: list[bytes]) -> bytes:
    """Return the file for exchanges that have been `written`."""
    return b'{\n "lgkit_recording": 2,\n "exchanges": [\n%b\n ]\n}\n' % b",\n".join(exchanges)
