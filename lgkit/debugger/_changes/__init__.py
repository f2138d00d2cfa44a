"""What changed between two states, and who changed it.

`paths` names a place in the state, `diff` compares two states, and `blame` names the node behind
each difference, with the help of `changed_paths`.
"""
