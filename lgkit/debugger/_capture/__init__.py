"""What is heard while a step runs."""
