"""Channels: annotations that say how a state key takes its writes, and how long a value lasts.

Give the class, as in `Annotated[str, EphemeralValue]`, or an object of it, as in
`Annotated[list, Topic(str, accumulate=True)]`. docs/channels.md compares them.
"""

from lgkit._engine.channels import (
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    Topic,
    UntrackedValue,
)

__all__ = [
    "AnyValue",
    "BaseChannel",
    "BinaryOperatorAggregate",
    "DeltaChannel",
    "EphemeralValue",
    "LastValue",
    "Topic",
    "UntrackedValue",
]
