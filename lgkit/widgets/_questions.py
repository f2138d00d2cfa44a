"""The form for a question: what it shows, how it reads what is typed, and what it sends.

An answer that is typed as words is sent as text, and to Python any text is true, "no" included. So
the form says beforehand how an answer will be sent.
"""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from lgkit._text import preview
from lgkit.debugger._view import ABSENT, Asked, View
from lgkit.widgets._json import Json, record
from lgkit.widgets._literals import read
from lgkit.widgets._words import block, counted, line, prose, the_rest

_LONGEST_QUESTION = 4_000
_MOST_FIELDS = 50
_SHOWN = 60
_REFUSALS = {"no", "n", "nope", "off", "否", "不", "不是", "不要", "不行", "不同意", "拒绝", "取消"}
_NOUNS = {str: "the text ", int: "the number ", float: "the number ", bool: "the bool "}


def questions(view: View) -> Json:
    """Describe the questions that are not about tool calls.

    A question's `key` names the draft of its answer. Unlike its id, a fork does not change it.
    """
    about_calls = {approval.question for approval in view.approvals}
    others = [asked for asked in view.questions if asked.interrupt.id not in about_calls]
    seen: Counter[tuple[int, str]] = Counter()
    described = {}
    for index, asked in enumerate(others):
        text = _wording(asked.interrupt.value)
        seen[asked.position, text] += 1
        described[index] = record(
            id=asked.interrupt.id,
            key=f"{view.at} {asked.position} {seen[asked.position, text]}",
            at=view.at,
            text=text,
            bool=_takes_bool(_schema(asked)),
            bool_first=_wants_bool(asked) or None,
            answered=_old_answer(asked),
        )
    if (more := len(view.interrupts) - len(view.questions)) > 0 and described:
        described[len(others) - 1]["more"] = f"and {counted(more, 'more question')}, after these"
    return described


def answer(view: View, action: Json) -> dict[str, Any]:
    """Return what to give `resume`, for a click on Answer, Yes or No."""
    if view.at != action["at"] or _find(view, action["id"]) is None:
        raise ValueError("That question is no longer the one that is waiting.")
    return {action["id"]: action["value"] if "value" in action else read(action["text"])}


def reading(view: View, id: str, text: str) -> Json:
    """Say how what has been typed would be sent, and `warn` if it may be taken the wrong way."""
    try:
        value = read(text)
    except ValueError as error:
        return {"text": line(error, 200)}
    said = f"Will be sent as {_NOUNS.get(type(value), '')}{preview(value, _SHOWN)}"
    asked = _find(view, id)
    if asked and isinstance(value, str) and value and _takes_bool(_schema(asked)):
        word = unicodedata.normalize("NFKC", value).casefold().rstrip(".。! ")
        if _wants_bool(asked) or word in _REFUSALS:
            return {"text": f"{said}, which counts as true. For False, press No.", "warn": True}
    return {"text": f"{said}."}


def _find(view: View, id: str) -> Asked | None:
    return next((asked for asked in view.questions if asked.interrupt.id == id), None)


def _wording(payload: Any) -> str:
    """Return the text of what a node passed to `interrupt()`."""
    if not (isinstance(payload, dict) and payload):
        return prose(payload, _LONGEST_QUESTION)
    fields = islice(payload.items(), _MOST_FIELDS)
    rows = [f"{line(key)}: {prose(value, _LONGEST_QUESTION)}" for key, value in fields]
    return block("\n".join(rows + the_rest(payload, _MOST_FIELDS, "field")), _LONGEST_QUESTION)


def _old_answer(asked: Asked) -> str | None:
    if asked.answer is ABSENT:
        return None
    shown = preview(asked.answer, 5 * _SHOWN)
    if asked.failed:
        earlier = " To change an earlier one, fork with no edit and press Step." * asked.is_later
        return f"It failed after the answer {shown}.{earlier}"
    return f"On this branch the answer was {shown}."


def _schema(asked: Asked) -> Any:
    return getattr(asked.interrupt, "response_schema", None)


def _wants_bool(asked: Asked) -> bool:
    schema = _schema(asked)
    return schema.get("type") == "boolean" if isinstance(schema, Mapping) else asked.wants_bool


def _takes_bool(schema: Any) -> bool:
    """Tell whether True or False may fit the JSON schema of an answer, if there is one."""
    if not isinstance(schema, Mapping):
        return True
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_takes_bool, choices))
    if "enum" in schema or "const" in schema:
        return any(type(each) is bool for each in schema.get("enum", [schema.get("const")]))
    if "type" in schema:
        return "boolean" in schema["type"]
    return not ("$ref" in schema or "properties" in schema)
