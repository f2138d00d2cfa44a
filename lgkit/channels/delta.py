"""`DeltaChannel`, under the path that LangGraph has for it."""

from lgkit._engine.channels import DeltaChannel

__all__ = ["DeltaChannel"]
