"""The runtime: it runs a compiled graph, one superstep at a time.

Read in this order:

1. `run.py`: `Run.step()` is one superstep, on one screen.
2. `perform.py` and `task.py`: one node's turn.
3. `writes.py`: what a node returns becomes writes and targets.
4. `superstep.py`: `apply` and `plan`, the two pure halves of a superstep.
5. `history/record.py`: a superstep becomes a checkpoint.
6. `drivers/requests.py`, then `drivers/threads.py`: why these functions `yield`.
7. `resume.py`: where a run starts. `edit.py`: `update_state`.
8. `observer.py`: how streams, LangChain's callbacks and the debugger watch.
9. `functional/`: entrypoints, and the tasks that a node starts in the middle of a superstep.

The words used throughout, which docs/architecture.md explains at more length:

state
    The values that nodes share, by *key*. A key's *reducer*, if it has one, combines its current
    value with a new one. Otherwise the new value replaces the old.
run
    One call of `invoke` or `stream`. A call of a subgraph is a run of its own.
superstep
    One round of a run. Every node that is due runs on the same state, and their writes are
    applied together when all have finished.
task
    One node's turn in one superstep: the node, and then its *routers*, the functions given to
    `add_conditional_edges`.
write
    A (key, value) pair that a node returned.
target
    Where to go next: a node's name, or a `Send`, which is a node with an input of its own.
agenda
    What is due in the next superstep, and what is waiting for later.
checkpoint
    The state and the agenda between two supersteps, as stored. A *thread* is the history of
    checkpoints under one `thread_id`, and a *saver* keeps threads.
outcome
    What is stored of one task: its writes and targets, or its error or questions.
question
    A call of `interrupt()` that has no answer yet. It pauses the run.
live, frozen
    A value is live while nodes can change it, and frozen once it has been encoded for history.
flow, driver
    A flow is a generator that yields a request wherever it would have to wait. A driver serves
    the requests, on threads for `invoke` or on an event loop for `ainvoke`.
"""
