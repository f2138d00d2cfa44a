"""`add_messages`, the reducer of a conversation: it appends new messages, and replaces by id.

Every message gets an id before it is stored. LangChain is imported on first use, so that a graph
without messages never loads it.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from operator import attrgetter, is_
from typing import Any, Literal

from lgkit._introspect import is_message
from lgkit.managed._langgraph import loaded

REMOVE_ALL_MESSAGES = "__remove_all__"

_ROLES = ("system", "developer", "user", "human", "assistant", "ai", "tool", "function")
_TYPES = ("system", "human", "ai", "tool", "function", "remove")

_id_of, _type_of = attrgetter("id"), attrgetter("type")


@cache
def _langchain() -> Any:
    from langchain_core import messages

    return messages


def _new_id() -> str:
    from uuid import uuid4

    return str(uuid4())


def _identified(item: Any) -> Any:
    kinds = _langchain()
    message = item if isinstance(item, kinds.BaseMessage) else kinds.convert_to_messages([item])[0]
    if message.id is None:
        message.id = _new_id()
    return message


def _are_whole_messages(items: list[Any]) -> bool:
    return all(map(_is_whole_message, set(map(type, items)))) and all(map(_id_of, items))


@lru_cache(maxsize=64)
def _is_whole_message(kind: type) -> bool:
    kinds = _langchain()
    return issubclass(kind, kinds.BaseMessage) and not issubclass(kind, kinds.BaseMessageChunk)


def _as_messages(value: Any) -> list[Any]:
    kinds = _langchain()
    if type(value) is list and _are_whole_messages(value):
        return value.copy()
    return [
        kinds.message_chunk_to_message(m) if isinstance(m, kinds.BaseMessageChunk) else m
        for m in map(_identified, value if isinstance(value, list) else [value])
    ]


def _as_old_messages(value: Any) -> list[Any]:
    """History has these already, and would miss an id that is given in place. So a copy gets it."""
    if type(value) is not list:
        return _as_messages(value)
    if _are_whole_messages(value):
        return value.copy()
    return _as_messages([m.model_copy() if is_message(m) and m.id is None else m for m in value])


def with_ids(value: Any) -> Any:
    """Give ids to written messages, so that the stream, the write and the state agree on them."""

    def identified(item: Any) -> Any:
        if isinstance(item, dict):
            return item if item.get("id") else {**item, "id": _new_id()}
        return _identified(item)

    if type(value) is list and _are_whole_messages(value):
        return value.copy()
    return [identified(item) for item in value] if isinstance(value, list) else identified(value)


def with_ids_if_messages(value: Any) -> Any:
    """Like `with_ids`, for a key that may hold anything. Only what is surely a message gets an id.

    As in LangGraph, a dict with a message's role or type becomes a message if it is in a list.
    """

    def is_message_dict(item: Any) -> bool:
        if not isinstance(item, dict):
            return False
        role, kind = item.get("role"), item.get("type")
        return (type(role) is str and role in _ROLES) or (type(kind) is str and kind in _TYPES)

    if isinstance(value, list):
        return [_identified(m) if is_message(m) or is_message_dict(m) else m for m in value]
    return with_ids(value) if is_message(value) or is_message_dict(value) else value


_UNSET: Any = object()


def add_messages(
    left: Any = _UNSET, right: Any = _UNSET, *, format: Literal["langchain-openai"] | None = None
) -> Any:
    """Append the messages of `right` to `left`; one with a known id replaces the old message.

    A message may be an object, a string, a `(role, text)` pair or a dict.

    Args:
        left: The messages so far.
        right: One message or a list. `RemoveMessage(id=...)` deletes the message with that id, and
            with the id `REMOVE_ALL_MESSAGES` all before it.
        format: "langchain-openai" also converts the contents to OpenAI's form. Given alone, as in
            `Annotated[list, add_messages(format="langchain-openai")]`, it makes such a reducer.

    Returns:
        A new list of message objects, each with an id.
    """
    if format not in (None, "langchain-openai"):
        raise ValueError(f"format must be 'langchain-openai' or None, not {format!r}.")
    if left is _UNSET and right is _UNSET:
        return partial(add_messages, format=format) if format else add_messages
    if left is _UNSET or right is _UNSET or left is None or right is None:
        raise ValueError("add_messages needs two lists of messages. Pass [] for none, not None.")
    merged = _merge(_as_messages(left), _as_messages(right))
    if format:
        kinds = _langchain()
        return kinds.convert_to_messages(kinds.convert_to_openai_messages(merged, include_id=True))
    return merged


def _merge(merged: list[Any], new: list[Any]) -> list[Any]:
    removal = _langchain().RemoveMessage
    positions = dict(zip(map(_id_of, merged), range(len(merged)), strict=True))
    removed = set()
    for message in _after_echo(merged, len(positions), new):
        if not isinstance(message, removal):
            position = positions.setdefault(message.id, len(merged))
            merged[position : position + 1] = [message]
            removed.discard(message.id)
        elif message.id == REMOVE_ALL_MESSAGES:
            merged, positions = [], {}
        elif message.id in positions:
            removed.add(message.id)
        else:
            raise ValueError(
                f"Attempting to delete a message with an ID that doesn't exist ({message.id!r}). "
                "Take the id from a message in the state, and remove each message only once."
            )
    return [message for message in merged if message.id not in removed] if removed else merged


def _after_echo(old: list[Any], distinct_ids: int, new: list[Any]) -> list[Any]:
    """A subgraph returns the messages that it was given, and each would only replace itself."""
    if not (0 < distinct_ids == len(old) <= len(new) and all(map(is_, old, new))):
        return new
    removal = _langchain().RemoveMessage
    return new if any(issubclass(k, removal) for k in set(map(type, old))) else new[len(old) :]


def own_reducer(reducer: Any) -> Any:
    """Return lgkit's `add_messages` in place of LangGraph's, and any other reducer as it is."""
    if (theirs := loaded("graph.message", "add_messages")) is None:
        return reducer
    if type(reducer) is partial and not reducer.args and reducer.func in (theirs, theirs().func):
        return add_messages(**reducer.keywords)
    return add_messages if reducer is theirs else reducer


def merges_messages(reducer: Callable[..., Any] | None) -> bool:
    return getattr(reducer, "func", reducer) is add_messages


class MessageAppender:
    """`add_messages` for one key of one run. It remembers the ids, so appending skips the past."""

    def __init__(self) -> None:
        self._last: list[Any] = []
        self._ids: set[str] = set()

    def __call__(self, left: Any, right: Any) -> Any:
        new = _as_messages(right)
        if not self._is_last(left):
            self._start_from(_as_old_messages([] if left is None else left))
        if not self._append(_after_echo(self._last, len(self._ids), new)):
            self._start_from(_merge(self._last.copy(), new))
        return self._last.copy()

    def grow(self, own: list[Any], right: Any) -> Any:
        """Like a call, but may change `own`: the last result, which nothing else has seen."""
        new = _as_messages(right)
        if not self._append(new):
            return self(own, new)
        own += new
        return own

    def _start_from(self, messages: list[Any]) -> None:
        self._last, self._ids = messages, set(map(_id_of, messages))

    def _append(self, new: list[Any]) -> bool:
        ids = set(map(_id_of, new))
        if len(ids) < len(new) or not self._ids.isdisjoint(ids) or "remove" in map(_type_of, new):
            return False
        self._last += new
        self._ids |= ids
        return True

    def _is_last(self, left: Any) -> bool:
        try:  # Only an item swapped in place gets its `==` called.
            return type(left) is list and left == self._last
        except Exception:
            return False


def input_message_id(run_id: Any, key: str, index: int) -> str:
    """Return the id that a run with `configurable["run_id"]` gives an input message with none.

    Args:
        run_id: The run's id, a UUID or its text.
        key: The state key that the message is written to.
        index: The message's position in the input.
    """
    from uuid import UUID, uuid5

    return str(uuid5(UUID(str(run_id)), f"input:{key}:{index}"))
