"""Long-term memory, shared between threads."""
