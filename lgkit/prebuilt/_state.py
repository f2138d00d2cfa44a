"""Read a state, whether it is a dict, a Pydantic model, a dataclass or a list of messages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel

from lgkit._context import current_task
from lgkit._engine.task import current_scope


def graph_state() -> Any:
    """Return the running graph's state, for a node that was sent something else in its place."""
    task: Any = current_task()
    return task.state() if hasattr(task, "state") else {}


def parent_state() -> tuple[Collection[str], Mapping[str, Any]]:
    """Return the keys and the values of the graph that `Command.PARENT` would reach."""
    scope = current_scope()
    parent = scope.task.run.parent if scope else None
    return parent.keys_and_values() if parent else ((), {})


def values_of(state: Any, messages_key: str = "messages") -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    if isinstance(state, list):
        return {messages_key: state}
    if is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in fields(state)}
    return dict(state) if isinstance(state, BaseModel) else getattr(state, "__dict__", {})


def messages_of(state: Any, messages_key: str = "messages") -> Sequence[Any]:
    return values_of(state, messages_key).get(messages_key) or []


def last_ai_message(messages: Sequence[Any]) -> AIMessage | None:
    return next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `after` that are new. Writing the others would run reducers again."""
    return {k: v for k, v in after.items() if k not in before or not _same(before[k], v)}


def _same(old: Any, new: Any) -> bool:
    try:
        return old is new or bool(old == new)
    except ValueError:  # Arrays and tables have no single truth value.
        return False
