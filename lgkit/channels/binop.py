"""`BinaryOperatorAggregate`, under the path that LangGraph has for it."""

from lgkit._engine.channels import BinaryOperatorAggregate

__all__ = ["BinaryOperatorAggregate"]
