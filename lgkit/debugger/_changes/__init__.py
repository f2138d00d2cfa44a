"""What changed between two states, and who changed it."""
