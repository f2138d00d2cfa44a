"""Take from values what differs between any two runs: ids, usage and times.

The ids of messages and of tool calls also turn up in text, as in "rejected the call with id ...",
and as the keys of dicts. So every id that has been seen is blanked wherever it is quoted.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from typing import Any
from uuid import UUID

from lgkit._introspect import fields, is_message
from lgkit.debugger._changes.diff import SCALARS

_DEEPEST = 30
_DEEPEST_HASHED = 6
_WORD = re.compile(r"[\w-]{8,}")
"""A shorter id, such as "1", may be an ordinary word elsewhere."""
_OF_A_BLOCK = ("id", "call_id", "tool_use_id", "index", "signature", "encrypted_content", "extras")
_OF_A_REPLY = (*_OF_A_BLOCK, "tool_calls", "function_call", "usage", "created", "parsed")
_OF_A_FILE = ("created_at", "modified_at")
"""A deep agent keeps these with the `content` of each file in its state."""
_IGNORED = "<ignored>"
_STORE_ITEMS = ("Item", "SearchItem")


class Comparable:
    """Makes the values of two runs comparable. It remembers the ids and messages that it meets.

    Text that matches a pattern in `ignore` is blanked too. So is a number that one matches whole.
    """

    def __init__(self, ignore: Sequence[re.Pattern[str]] = ()) -> None:
        self._ignore = ignore
        self._ids: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._messages: dict[int, Any] = {}

    def __call__(self, *values: Any) -> list[Any]:
        """Return each value, or a copy without those parts. A record that had any is a dict."""
        self.learn(values)
        return [self._plain(value, ()) for value in values]

    def learn(self, value: Any) -> None:
        """Remember the ids in a value."""
        self._learn(value, set())

    def hashed(self, value: Any, depth: int = 0) -> int:
        """Return a hash that comparable values share if they are the `same`."""
        if type(value) in SCALARS:
            return hash(value) if value == value else 0
        if is_message(value):
            return self.hashed(value.content, depth + 1)
        parts = (_parts(value) or {}).items() if depth < _DEEPEST_HASHED else ()
        return hash(frozenset((key, self.hashed(part, depth + 1)) for key, part in parts))

    def _learn(self, value: Any, seen: set[int], depth: int = 0) -> None:
        if type(value) in SCALARS or id(value) in self._seen or id(value) in seen:
            return
        if is_message(value):
            self._seen[id(value)] = value
            calls = [call.get("id") for call in getattr(value, "tool_calls", ())]
            self._ids.update(filter(None, [value.id, getattr(value, "tool_call_id", None), *calls]))
        elif depth < _DEEPEST:
            seen.add(id(value))
            for part in (_parts(value) or {}).values():
                self._learn(part, seen, depth + 1)

    def _plain(self, value: Any, above: tuple[int, ...]) -> Any:
        if type(value) is str:
            text = _WORD.sub(lambda word: "<id>" if word[0] in self._ids else word[0], value)
            return self._blanked(value, text)
        if self._ignore and isinstance(value, date | time | timedelta | UUID):
            return self._blanked(value, str(value))
        if type(value) in (int, float) and any(p.fullmatch(f"{value}") for p in self._ignore):
            return _IGNORED
        if type(value) in SCALARS or len(above) > _DEEPEST or id(value) in above:
            return value
        if is_message(value):
            if id(value) not in self._messages:
                self._seen[id(value)], self._messages[id(value)] = value, self._message(value)
            return self._messages[id(value)]
        if (parts := _parts(value)) is None:
            return value
        within, plain = (*above, id(value)), dict[Any, Any]()
        is_a_file = all(key in parts for key in ("content", *_OF_A_FILE))
        for key, part in (_without(dict(parts), _OF_A_FILE) if is_a_file else parts).items():
            name = self._plain(key, within) if type(key) is str else key
            plain[name if name not in plain else f"{name}{len(plain)}"] = self._plain(part, within)
        if isinstance(value, list | tuple) and fields(value) is None:
            items = _with_calls_answered(value, list(plain.values()))
            return items if isinstance(value, list) else tuple(items)
        is_as_it_was = all(key in plain and plain[key] is part for key, part in parts.items())
        return value if is_as_it_was and type(value).__name__ not in _STORE_ITEMS else plain

    def _blanked(self, value: Any, text: str) -> Any:
        for pattern in self._ignore:
            text = pattern.sub(lambda found: found[0] and _IGNORED, text)
        return value if text == str(value) else text

    def _message(self, message: Any) -> Any:
        from langchain_core.messages import message_chunk_to_message

        message, content = message_chunk_to_message(message), message.content
        if isinstance(content, list):
            content = [_without(block, _OF_A_BLOCK) for block in content]
        extras = {key: part for key, part in message.additional_kwargs.items() if part is not None}
        kept = {
            "id": None,
            "content": content,
            "response_metadata": {},
            "usage_metadata": None,
            "additional_kwargs": _without(extras, _OF_A_REPLY),
            "artifact": getattr(message, "artifact", None),
            "tool_call_id": "",
            **{
                name: [{**call, "id": None} for call in getattr(message, name, ())]
                for name in ("tool_calls", "invalid_tool_calls")
            },
        }
        own = {name: self._plain(part, ()) for name, part in kept.items() if hasattr(message, name)}
        return message.model_copy(update=own)


def _with_calls_answered(chat: Sequence[Any], plain: list[Any]) -> list[Any]:
    """Ids do not count, but which call a result answers does. Mark those that are out of turn."""
    calls: list[Any] = []
    turn = 0
    for place, each in enumerate(chat):
        if is_message(each) and each.type == "tool" and is_message(plain[place]):
            if calls and calls[turn : turn + 1] != [id := each.tool_call_id]:
                name = f"<call {calls.index(id) + 1}>" if id in calls else "<no call>"
                plain[place] = plain[place].model_copy(update={"tool_call_id": name})
            turn += 1
        elif is_message(each):
            calls, turn = [call.get("id") for call in getattr(each, "tool_calls", ())], 0
    return plain


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if type(value).__name__ in _STORE_ITEMS and hasattr(value, "updated_at"):
        return {name: getattr(value, name, None) for name in ("namespace", "key", "value")}
    if type(value).__name__ == "Send" and hasattr(value, "arg"):
        return {"node": value.node, "arg": value.arg}
    named = fields(value)
    return dict(enumerate(value)) if named is None and isinstance(value, list | tuple) else named


def _without(block: Any, names: tuple[str, ...]) -> Any:
    if not isinstance(block, dict):
        return block
    return {key: part for key, part in block.items() if key not in names}
