"""What a function may return, worked out from its bytecode without running it.

Bytecode, because a function from `exec` or an edited cell has no source to read. A value is the set
of things that it may be. An instruction that is not understood gives UNKNOWN, never a wrong name.
"""
