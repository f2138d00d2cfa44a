"""The rows of the Diff, Messages, Findings and Output tabs. `_places` has the State tab.

Every text is cut to a bound and every list to a count, so that what is sent to the browser stays
small however large the state is. The functions here keep nothing between calls.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice, zip_longest
from string import ascii_letters, digits
from typing import Any, TypeVar

from lgkit._introspect import is_message
from lgkit._text import preview, short_name
from lgkit.debugger._view import Change, Finding, Keys, Output, children
from lgkit.widgets._json import Json, record
from lgkit.widgets._places import Places
from lgkit.widgets._words import block, counted, line, prose, the_rest

_Item = TypeVar("_Item")

_MOST_ROWS = 100
_MOST_OUTPUTS = 50
_MOST_PARTS = 20
_CELL = 300
_MESSAGE = 4_000
_PRINTED = 10_000
_CONTEXT = 30
_FIRST_WORDS = 40
_WITHIN_A_WORD = ascii_letters + digits + "_.~+/-"
_STRIDE = 1 << 16
_ROLES = {"user": "human", "assistant": "ai"}


def changes(found: Sequence[Change]) -> Json:
    """Return the Diff tab: its first rows, and how many more there are."""
    rows = [_change(change) for change in found[:_MOST_ROWS]]
    return {"rows": rows, "more": len(found) - len(rows)}


def _change(change: Change) -> Json:
    before, after, skipped = change.before, change.after, ""
    if type(before) is str and type(after) is str and (start := _parting(before, after)):
        before, after, skipped = before[start : start + _CELL], after[start : start + _CELL], "…"
    writer = line(change.node or "")
    sides = {"before": (before, "added"), "after": (after, "removed")}
    return record(
        path=line(change.path, 120),
        change=change.change,
        node=", ".join(map(short_name, writer.split(", "))),
        full=writer if short_name(writer) != writer else None,
        **{
            side: skipped + preview(value, _CELL)[len(skipped) :]
            for side, (value, absent_when) in sides.items()
            if change.change != absent_when
        },
    )


def _parting(one: str, other: str) -> int:
    """Return where to start showing two texts, so that their first difference is in sight."""
    for start in range(0, max(len(one), len(other)), _STRIDE):
        pair = [text[start : start + _STRIDE] for text in (one, other)]
        if pair[0] != pair[1]:
            shared = start + next(i for i, (a, b) in enumerate(zip_longest(*pair)) if a != b)
            return shared - _CONTEXT if shared > 2 * _CONTEXT else 0
    return 0


def latest(items: Sequence[_Item], count: int, describe: Callable[[_Item], Json]) -> Json:
    """Return the rows of the last `count` items by index, and how many earlier ones are hidden."""
    hidden = max(0, len(items) - count)
    rows = {index: describe(items[index]) for index in range(hidden, len(items))}
    return {"rows": rows, "hidden": hidden}


def chat_in(values: Any) -> tuple[Any, list[Any]]:
    """Return the state key that holds a chat, and its messages. `messages` is preferred."""
    chats = {
        key: value
        for key, value in islice(children(values) or (), _MOST_ROWS)
        if isinstance(value, list) and value and (key == "messages" or speech_of(value[-1]))
    }
    key = "messages" if "messages" in chats else next(iter(chats), None)
    return key, chats.get(key, [])


def _content_key(message: Any) -> str | int:
    return 1 if isinstance(message, tuple) else "content"


def last_request(values: Any) -> Keys | None:
    """Return the path to what the human said last."""
    key, chat = chat_in(values)
    for index in reversed(range(len(chat))[-_MOST_ROWS:]):
        if (speech := speech_of(chat[index])) and speech[0] == "human" and speech[1]:
            return key, index, _content_key(chat[index])
    return None


def first_words(values: Any) -> str:
    """Return the start of a chat's last message, if the human said it."""
    _, chat = chat_in(values)
    role, content = (chat and speech_of(chat[-1])) or ("", "")
    text = text_of(content, _MESSAGE) if role == "human" else ""
    words = " ".join(text.split())
    if len(words) > _FIRST_WORDS:  # Half of a secret would not be known for one, and so be shown.
        words = f"{words[:_FIRST_WORDS].rstrip(_WITHIN_A_WORD).rstrip()}…"
    return words and line(words)


def messages(values: Any, changed: Collection[Keys], count: int, places: Places) -> Json:
    """Return the Messages tab. A message that the last step changed is marked `fresh`."""
    (key, chat), fresh = chat_in(values), {keys[:2] for keys in changed}

    def worded(index: int) -> Json:
        message = chat[index]
        role, content = speech_of(message) or ("item", message)
        keys = (key, index) if role == "item" else (key, index, _content_key(message))
        return record(
            role=line(role),
            name=line(message.name) if is_message(message) and message.name else None,
            text=text_of(content, _MESSAGE),
            calls=requests_of(message) or None,
            place=places.number(keys),
        )

    def describe(index: int) -> Json:
        row = places.remembered((key, index), chat[index], lambda: worded(index))
        return row | {"fresh": True} if (key, index) in fresh else row

    return latest(range(len(chat)), count, describe)


def speech_of(message: Any) -> tuple[str, Any] | None:
    """Return who speaks and what they say, for any of the forms that LangChain takes."""
    if is_message(message):
        role = getattr(message, "role", None) or message.type.removesuffix("MessageChunk").lower()
        content = message.content
    elif isinstance(message, dict) and isinstance(message.get("role"), str):
        role, content = message["role"], message.get("content") or ""
    elif isinstance(message, tuple) and len(message) == 2 and isinstance(message[0], str):
        role, content = message
        if role not in (*_ROLES, *_ROLES.values(), "system"):
            return None
    else:
        return None
    return _ROLES.get(role, role), content


def text_of(content: Any, limit: int) -> str:
    """Return a message's content as text. A part that is no text is named in brackets."""
    if not isinstance(content, list):
        return prose(content, limit)
    texts = [
        part.get("text", f"[{part.get('type')}]") if isinstance(part, dict) else part
        for part in content[:_MOST_PARTS]
    ]
    texts += the_rest(content, _MOST_PARTS, "part")
    return block("\n".join(prose(text, limit) for text in texts), limit)


def requests_of(message: Any) -> list[str]:
    """Return a line for each tool call that a message asks for."""

    def request(call: Mapping[str, Any]) -> str:
        pairs = islice(call["args"].items(), _MOST_PARTS)
        shown = [f"{line(name)}={preview(value, _CELL)}" for name, value in pairs]
        arguments = ", ".join(shown + the_rest(call["args"], _MOST_PARTS, "argument"))
        return line(f"{call['name']}({arguments})", 2 * _CELL)

    calls = getattr(message, "tool_calls", ()) if is_message(message) else ()
    return [request(call) for call in calls[:_MOST_PARTS]] + the_rest(calls, _MOST_PARTS, "call")


def finding(found: Finding) -> Json:
    """Return a row of the Findings tab."""
    message = block(found.message, _MESSAGE)
    return record(
        kind=found.kind, checkpoint=found.checkpoint, node=line(found.node or ""), message=message
    )


def outputs(printed: Sequence[Output], at: int) -> list[Json]:
    """Return the Output tab of checkpoint number `at`."""
    cut = f"{counted(len(printed) - _MOST_OUTPUTS, 'earlier task')} printed or failed too"
    note = {"node": "…", "when": cut, "text": "", "traceback": ""}
    return [note] * (len(printed) > _MOST_OUTPUTS) + [
        {
            "node": line(output.node),
            "when": "not finished" if output.pending else f"#{at}",
            "text": block(output.text, _PRINTED, keep_end=True),
            "traceback": block(output.traceback or "", _PRINTED, keep_end=True),
        }
        for output in printed[-_MOST_OUTPUTS:]
    ]
