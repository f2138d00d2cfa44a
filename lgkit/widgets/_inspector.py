"""Word one call for the inspector, and read what was typed into its fields.

A *part* is a text with a label, such as one message of a prompt. A part with a `key` is a field,
and what is typed into it comes back under that key.
"""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from lgkit._introspect import is_message
from lgkit.debugger._view import Span, TraceRow
from lgkit.widgets._json import Json, record
from lgkit.widgets._literals import LONGEST, read, written
from lgkit.widgets._tabs import requests_of, speech_of, text_of
from lgkit.widgets._waterfall import failure_of, last_said
from lgkit.widgets._words import counted, line, prose, the_rest

PAGE = 20
_SHOWN = 10_000
_LONGEST_EDITED = 40_000
_MOST_OPENING = 3
_MOST_ARGUMENTS = 30
_SOURCES = {"stub": "answered by a stub", "fork": "result given at a fork"}
_NOT_FOR_A_FIELD = re.compile("[\0\ud800-\udfff]")


def is_chat(span: Span) -> bool:
    return span.kind == "model" and isinstance(span.input, list)


def described(row: TraceRow, listed: int = PAGE, *, editable: bool = True) -> Json:
    """Return the inspector of a call. Of a prompt it lists the system's part and the last few."""
    span = row.span
    opening, hidden = [], 0
    if is_chat(span):
        messages = span.input
        roles = [_role(message) for message in messages[:_MOST_OPENING]]
        start = next((n for n, role in enumerate(roles) if role != "system"), len(roles))
        hidden = max(len(messages) - start - listed, 0)
        opening = [_message(messages, n, editable) for n in range(start)]
        parts = [_message(messages, n, editable) for n in range(start + hidden, len(messages))]
    elif isinstance(span.input, Mapping) and span.input and span.kind == "tool":
        arguments = islice(span.input.items(), _MOST_ARGUMENTS)
        parts = [{"label": line(name), "text": prose(value, _SHOWN)} for name, value in arguments]
        more = the_rest(span.input, _MOST_ARGUMENTS, "argument")
        parts += [{"label": "Left out", "text": text} for text in more]
    else:
        parts = [{"label": "Input", "text": prose(span.input, _SHOWN)}]
    label = "Reply" if span.kind == "model" else "Result"
    return record(
        id=span.id,
        title=line(" · ".join(filter(None, [row.agent, span.kind]))),
        details=_details(row),
        opening=opening,
        hidden=hidden,
        parts=[*parts, {"label": label, **outcome(span)}],
        asks=editable and is_chat(span),
        own=_own_result(span) if editable else None,
    )


def outcome(span: Span) -> Json:
    """Return what a call gave, as a part without its label."""
    if span.status == "failed":
        return {"text": failure_of(span, prose(span.output, _SHOWN)), "bad": True}
    if span.status != "done":
        return {"text": "It has not finished."}
    said = last_said(span.output)
    if speech := speech_of(said):
        return {"text": text_of(speech[1], _SHOWN), "requests": requests_of(said)}
    return {"text": prose(said, _SHOWN)}


def _details(row: TraceRow) -> list[str]:
    span = row.span
    tools = len(span.details.get("tools") or ())
    details = [
        line(span.name),
        tools and counted(tools, "tool"),
        row.checkpoint is not None and f"#{row.checkpoint}",
        span.source and _SOURCES.get(span.source, "reused from the record"),
    ]
    return [detail for detail in details if isinstance(detail, str)]


def _role(message: Any) -> str:
    return str((speech_of(message) or ["item"])[0])


def _message(messages: list[Any], index: int, editable: bool) -> Json:
    message = messages[index]
    role, content = speech_of(message) or ("item", message)
    label = "AI" if role == "ai" else line(role).capitalize()
    if is_message(message) and message.name:
        label += f" · {line(message.name)}"
    requests = requests_of(message)
    text = _whole_text(content) if editable and is_message(message) else None
    if text is None or (requests and not text):
        return {"label": label, "text": text_of(content, _SHOWN), "requests": requests}
    return {"key": index, "label": label, "text": text, "requests": requests}


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or (isinstance(block, dict) and block.get("type") == "text")


def _whole_text(content: Any) -> str | None:
    """Return a message's text as a field holds it, or None if no field can."""
    blocks = list(filter(_is_text, content if isinstance(content, list) else [content]))
    texts = [block if isinstance(block, str) else str(block.get("text", "")) for block in blocks]
    if not texts or sum(map(len, texts)) > _LONGEST_EDITED:
        return None
    text = re.sub("\r\n?", "\n", "".join(texts))
    return None if _NOT_FOR_A_FIELD.search(text) else text


def edited_prompt(span: Span, edits: Mapping[str, str]) -> list[Any]:
    """Return a call's messages with new texts, by index. Images and tool calls stay."""
    messages = list(span.input)
    for key, text in edits.items():
        message = messages[int(key)]
        content: Any = _checked(text)
        if isinstance(blocks := message.content, list):
            first = next(n for n, block in enumerate(blocks) if _is_text(block))
            own = {**blocks[first], "text": text} if isinstance(blocks[first], dict) else text
            content = [*blocks[:first], own, *(b for b in blocks[first:] if not _is_text(b))]
        messages[int(key)] = message.model_copy(update={"content": content})
    return messages


def _gives_text(span: Span) -> bool:
    return span.kind == "model" or (span.status == "done" and isinstance(span.output, str))


def _own_result(span: Span) -> Json | None:
    if span.kind == "model":
        return {"key": "result", "label": "Another reply", "text": "", "hint": "write one yourself"}
    if span.kind != "tool":
        return None
    if _gives_text(span):
        text, hint = _whole_text(span.output), "text"
    else:
        text = written(span.output) if span.status == "done" else None
        hint = "text, JSON or a Python literal"
    return {"key": "result", "label": "Another result", "text": text or "", "hint": hint}


def typed_result(span: Span, text: str) -> Any:
    """Return the result that was typed for a call. In place of text, it is text."""
    if span.kind == "model" and not text.strip():
        raise ValueError("Type the reply to fork with.")
    if _gives_text(span):
        return _checked(text)
    is_written = span.status == "done" and written(span.output) is not None
    return read(text, span.output if is_written else None)


def _checked(text: str) -> str:
    if len(text) > LONGEST:
        raise ValueError(f"A field takes {LONGEST:,} characters at most. Set this from Python.")
    return text
