"""Write spans as the plain data of a note, and read them back.

A span is a dict of those of its fields that are set. In `input` and `result`, a dict whose only key
begins with NUL stands for what is not plain: numbered messages, a `Command`, an encoded value, or
the text of a value that cannot be stored. A model's `tools` are stored apart and named by a hash,
since each of its calls repeats them.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import partial
from hashlib import blake2b
from typing import Any

from lgkit._introspect import is_message
from lgkit._text import preview
from lgkit.debugger._backends.given import decoded, encoded
from lgkit.debugger._changes.diff import SCALARS
from lgkit.debugger._span import Span, Unstored, usage_of
from lgkit.types import Command

_MESSAGE, _MESSAGES, _COMMAND, _VALUE, _TEXT = "\0m", "\0ms", "\0c", "\0v", "\0t"
_ARTIFACT = "\0a"
_DEEPEST = 30
_LONGEST_PREVIEW = 2_000
_APART = ("input", "result", "questions", "request")
_STORED = [f.name for f in fields(Span) if f.init and f.name not in _APART]


def written(span: Span, numbered: Callable[[Any], Any], tools: dict[str, Any]) -> dict[str, Any]:
    """Return a span's data. `numbered` takes messages. `tools` gets its tools, by their hash."""
    data = {name: value for name in _STORED if (value := getattr(span, name)) or value == 0.0}
    data |= {
        "input": plain(span.input, numbered),
        "result": plain(span.result, numbered),
        "name": span.name,
    }
    if span.questions:
        data["questions"] = [[id, plain(value, numbered)] for id, value in span.questions]
    if offered := span.details.get("tools"):
        text = json.dumps(offered, default=lambda part: type(part).__name__, skipkeys=True)
        key = blake2b(text.encode(), digest_size=6).hexdigest()
        tools[key], data["details"] = text, {**span.details, "tools": key}
    return data


def plain(value: Any, numbered: Callable[[Any], Any], depth: int = 0) -> Any:
    """Return any value as plain data. `numbered` takes messages."""
    if type(value) in SCALARS:
        return value
    if is_message(value) and getattr(value, "artifact", None) is not None:
        return {_ARTIFACT: [numbered([value]), plain(value.artifact, numbered, depth + 1)]}
    if is_message(value):
        return {_MESSAGE: numbered([value])}
    if type(value) is list and value and all(map(is_message, value)):
        return {_MESSAGES: numbered(value)}
    if depth < _DEEPEST and type(value) is list:
        return [plain(item, numbered, depth + 1) for item in value]
    if depth < _DEEPEST and type(value) is dict and all(map(_is_name, value)):
        return {key: plain(item, numbered, depth + 1) for key, item in value.items()}
    if isinstance(value, Command):
        return {_COMMAND: plain([value.graph, value.update, value.goto], numbered, depth + 1)}
    if not isinstance(value, Unstored):
        with suppress(Exception):  # A note never fails a step.
            return {_VALUE: encoded(value)}
    return {_TEXT: str(value) if type(value) is Unstored else preview(value, _LONGEST_PREVIEW)}


def _is_name(key: Any) -> bool:
    return type(key) is str and not key.startswith("\0")


def read(
    data: Mapping[str, Any], looked_up: Callable[[Any], Any], tools: Mapping[str, Any]
) -> Span:
    """Take back what `written` returned. `tools` has the tools by their hash."""
    live = partial(restored, looked_up=looked_up)
    span = Span(**{**data, "input": live(data["input"]), "result": live(data["result"])})
    span.note_questions((id, live(value)) for id, value in data.get("questions", ()))
    if "tools" in span.details:
        span.note(tools=tools.get(span.details["tools"], []))
    if span.status == "running":
        span.interrupt()
    return span


def restored(value: Any, looked_up: Callable[[Any], Any]) -> Any:
    """Take back what `plain` returned."""
    live = partial(restored, looked_up=looked_up)
    match value:
        case {"\0m": numbered}:
            return looked_up(numbered)[0]
        case {"\0a": [numbered, artifact]}:
            return looked_up(numbered)[0].model_copy(update={"artifact": live(artifact)})
        case {"\0ms": numbered}:
            return looked_up(numbered)
        case {"\0c": parts}:
            graph, update, goto = live(parts)
            return Command(graph=graph, update=update, goto=goto)
        case {"\0v": stored}:
            return decoded(stored)
        case {"\0t": text}:
            return Unstored(text)
        case dict():
            return {key: live(item) for key, item in value.items()}
    return list(map(live, value)) if isinstance(value, list) else value


def read_first_form(data: Mapping[str, Any], looked_up: Callable[[Any], Any], seed: str) -> Span:
    """Read a call as the first release stored it, with no id, parent, start or status."""
    input = looked_up(data["prompt"]) if "prompt" in data else data["input"]
    result = looked_up(data["reply"])[0] if "reply" in data else data["output"]
    return Span(
        data["kind"],
        data["name"],
        input,
        id=blake2b(seed.encode(), digest_size=5).hexdigest(),
        result=result,
        status="done",
        seconds=data["seconds"],
        usage=usage_of(result) or ({"total": data["tokens"]} if data["tokens"] else {}),
        source="record" if data["reused"] else None,
    )
