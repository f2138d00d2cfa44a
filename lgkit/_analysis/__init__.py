"""Read a graph's code without running it."""
