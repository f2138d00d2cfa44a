"""LangGraph's name for the PostgreSQL saver of async graphs."""

from lgkit.checkpoint import postgres as _postgres
from lgkit.checkpoint._log import saver as _saver

__all__ = ["AsyncPostgresSaver"]


class AsyncPostgresSaver(_saver.AwaitedSetup, _postgres.PostgresSaver):
    """`PostgresSaver`, with a `setup()` to await.

    Given an async connection or pool, it opens a connection of its own with the same parameters.
    """
