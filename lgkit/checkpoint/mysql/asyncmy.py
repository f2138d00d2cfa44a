"""LangGraph's other name for the MySQL saver of async graphs."""

from lgkit.checkpoint.mysql.aio import AIOMySQLSaver as AsyncMySaver

__all__ = ["AsyncMySaver"]
