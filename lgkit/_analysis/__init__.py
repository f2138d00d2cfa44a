"""Read a graph's code without running it, for pictures and for `check()`.

`bytecode` works out what one function may return. `routes` turns that into where each node can
lead. `checks` looks for mistakes in those routes.

No run needs this package, and it never calls a user's function.
"""
