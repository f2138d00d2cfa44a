"""Tests for graphs, made of debugged runs. A run that fails a test opens in the debugger."""

from lgkit.evaluation._evaluate import evaluate
from lgkit.evaluation._report import Report
from lgkit.evaluation._verify import verify

__all__ = ["Report", "evaluate", "verify"]
