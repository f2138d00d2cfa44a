"""Write a thread's checkpoints, read them, and carry on from them."""
