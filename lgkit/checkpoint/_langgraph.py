"""Let a saver pass for one of LangGraph's, without importing LangGraph.

A notebook may import LangGraph before or after it makes a saver, so nothing is decided in advance:
each hook here looks whether LangGraph has been loaded by now. The work is done in `lgkit._bridge`,
and this module is the only way from this package into that one.
"""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lgkit._langgraph import heir_of_both
from lgkit.errors import StorageError


def saver_class() -> type | None:
    """Return the base class of LangGraph's savers, if the program has imported it."""
    return getattr(sys.modules.get("langgraph.checkpoint.base"), "BaseCheckpointSaver", None)


def bridge() -> ModuleType:
    """Return the module of the adapter. Call this only if `saver_class` finds LangGraph."""
    import lgkit._bridge.saver

    return lgkit._bridge.saver


class ServesLangGraph:
    """Gives a saver the class and the methods that LangGraph looks for."""

    if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelt attribute.

        @property
        def __class__(self) -> type:
            # LangGraph accepts a saver by `isinstance`, which asks for this when `type` says no.
            theirs = saver_class()
            return heir_of_both(type(self), theirs) if theirs else type(self)

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and hasattr(saver_class(), name):
                return getattr(bridge().LangGraphSaver(self), name)
            message = f"{type(self).__name__!r} object has no attribute {name!r}"
            raise AttributeError(message, name=name, obj=self)


class _MissingField(StorageError, KeyError):
    __str__ = StorageError.__str__


_MissingField.__name__ = _MissingField.__qualname__ = "StorageError"  # As a traceback shows it.


class CheckpointOfLgkit(dict[str, Any]):
    """The dict for a checkpoint that lgkit wrote, which explains itself if LangGraph uses it.

    A program and a LangGraph graph both read through `get_tuple`, so that cannot refuse either.
    Only the graph goes on to ask for the fields that lgkit's checkpoints lack.
    """

    def __init__(self, fields: Mapping[str, Any], refusal: str) -> None:
        super().__init__(fields)
        self._refusal = refusal

    def __missing__(self, key: str) -> Any:
        if key in ("channel_versions", "versions_seen"):
            raise _MissingField(self._refusal)
        raise KeyError(key)
