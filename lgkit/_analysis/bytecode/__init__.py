"""What a function may return, worked out from its bytecode without running it.

It reads bytecode, because a function from `exec` or an edited cell has no source to read.

A *value* is the set of things that an expression may be. Every branch is taken, whatever its
condition, so a member of that set is a possibility and not a certainty. What cannot be worked out
is the member UNKNOWN.

Read `values` first, then `frame`, which steps through one function, then `reader`, which follows
calls from one function to the next.
"""
