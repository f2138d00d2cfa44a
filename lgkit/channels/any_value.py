"""`AnyValue`, under the path that LangGraph has for it."""

from lgkit._engine.channels import AnyValue

__all__ = ["AnyValue"]
