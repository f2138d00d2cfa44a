"""What moves the cursor or grows the tree."""
