"""Names that have a meaning of their own in every graph."""

from typing import Any, Final

__all__ = ["END", "INTERRUPT", "START", "TAG_HIDDEN", "TAG_NOSTREAM"]

START: Final = "__start__"
END: Final = "__end__"
INTERRUPT: Final = "__interrupt__"
"""The key under which a result or a stream holds the pending questions."""
TAG_NOSTREAM: Final = "nostream"
"""A model with this tag stays out of the `messages` stream."""
TAG_HIDDEN: Final = "langsmith:hidden"
"""A run with this tag is hidden by tracers."""


def __getattr__(name: str) -> Any:
    if name in ("Send", "Interrupt"):  # Older tutorials import them from here.
        from importlib import import_module

        return getattr(import_module("lgkit.types"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
