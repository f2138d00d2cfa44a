"""What the engine adds for the functional API, whose public face is `lgkit.func`.

An *entrypoint* is a function that runs as a graph of one node: see `entrypoint.py`.

A *called task* is one call of a function that has the decorator `task`. It is on no agenda. Its
*caller*, which is a node or another called task, starts it in the middle of a superstep and gets a
future. It is then performed as a node is, with the same policies, and a caller's turn does not end
before those that it called have ended. The caller that is a node is the *owner* of all below it.

1. `function.py`: a function, prepared to be called as a task.
2. `called.py`: the `Task` of one such call.
3. `calls.py`: start it, settle its future, and wait for it.
4. `ledger.py`: store its result, and find that again when the caller starts over.
"""
