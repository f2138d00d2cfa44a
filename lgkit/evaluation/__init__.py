"""Tests for graphs, made of debugged runs. A run that fails a test opens in the debugger."""
