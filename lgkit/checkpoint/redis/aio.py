"""LangGraph's name for the Redis saver of async graphs."""

from lgkit.checkpoint import redis as _redis
from lgkit.checkpoint._log import saver as _saver

__all__ = ["AsyncRedisSaver"]


class AsyncRedisSaver(_saver.AwaitedSetup, _redis.RedisSaver):
    """`RedisSaver`, with a `setup()` or `asetup()` to await."""

    asetup = _saver.AwaitedSetup.setup
