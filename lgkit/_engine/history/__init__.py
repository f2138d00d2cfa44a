"""The engine's side of history: what a run stores, and how it is read back.

- `record.py` writes: a superstep becomes a checkpoint. `freeze.py` encodes its values, and
  `lists.py` and `growing.py` spare it the old part of one that has grown.
- `load.py` reads: a checkpoint becomes live values again.
- `branches.py` copies an old checkpoint, so that a run can start from it.
- `snapshots.py` is `get_state`.

These modules run no node. They work on a `Thread` in memory, and hand each commit to a saver. How a
saver keeps it is the business of `lgkit.checkpoint`.
"""
