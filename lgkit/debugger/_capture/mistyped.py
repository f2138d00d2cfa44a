"""Find text that a node writes to a key declared `bool` or a number.

Neither runtime checks a write against its annotation, and an answer that was typed is text. So
"no" lands in `approved: bool`, where every `if` takes it for true.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from lgkit._introspect import fields
from lgkit._text import preview
from lgkit.debugger._shape import Shape

_SHOWN = 60


def mistyped_writes(
    shape: Shape, node: str, state: Any, writes: Iterable[tuple[Any, Any]]
) -> Iterator[str]:
    """Yield a message for each such write of a node that was given `state`."""
    if hasattr(shape.schema, "model_validate"):  # Pydantic converts the text, or refuses it.
        return
    for key, value in writes:
        # A reducer may be meant to take text.
        if not isinstance(value, str) or shape.reducers.get(key):
            continue
        declared, before = shape.classes.get(key), (fields(state) or {}).get(key)
        is_passed_on = isinstance(before, str) and before == value
        if declared in (bool, int, float) and not is_passed_on:
            yield (
                f"Node {node!r} wrote the text {preview(value, _SHOWN)} to {key!r}, which is "
                f"declared {declared.__name__}. {_remedy(declared)}"
            )


def _remedy(declared: type) -> str:
    if declared is bool:
        return (
            "Any text but the empty one counts as true. Return True or False. If the text is an "
            "answer, give Yes or No in the panel, or resume(True) or resume(False)."
        )
    return f"It is stored as text, so convert it with {declared.__name__}(...)."
