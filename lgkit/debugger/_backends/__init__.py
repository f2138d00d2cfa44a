"""The debugger's boundary to a runtime."""
