"""LangGraph's name for the MySQL saver."""

from lgkit.checkpoint.mysql import MySQLSaver as PyMySQLSaver

__all__ = ["PyMySQLSaver"]
