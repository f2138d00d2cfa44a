"""Savers, which keep the history of each thread."""
