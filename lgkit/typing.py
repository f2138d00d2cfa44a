"""Type variables for code that is generic over a graph's schemas, under LangGraph's names.

A schema is a `TypedDict`, a dataclass or a Pydantic model. The variables have no bound, since
naming those three kinds would load Pydantic.
"""

from typing import Any, TypeAlias

from typing_extensions import TypeVar

__all__ = ["ContextT", "InputT", "OutputT", "StateT", "StateT_co", "StateT_contra"]

StateLike: TypeAlias = Any
"""An instance of a schema."""

StateT = TypeVar("StateT")
"""The state of a graph."""
StateT_co = TypeVar("StateT_co", covariant=True)
StateT_contra = TypeVar("StateT_contra", contravariant=True)

ContextT = TypeVar("ContextT", default=None)
"""The context of a run. By default there is none."""
ContextT_contra = TypeVar("ContextT_contra", contravariant=True, default=None)

InputT = TypeVar("InputT", default=StateT)
"""What a graph takes. By default its state."""
OutputT = TypeVar("OutputT", default=StateT)
"""What a graph returns. By default its state."""

NodeInputT = TypeVar("NodeInputT")
"""What a node takes."""
NodeInputT_contra = TypeVar("NodeInputT_contra", contravariant=True)
