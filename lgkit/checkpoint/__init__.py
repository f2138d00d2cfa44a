"""Savers, which keep the history of each thread.

A *thread* is one conversation or job, named by the `thread_id` in a config. Pass a saver to
`compile(checkpointer=...)`, and the graph stores a *checkpoint*, a snapshot of its state, after
every round of nodes. Import one from:

- `lgkit.checkpoint.memory`, for history that lasts as long as the process;
- `lgkit.checkpoint.sqlite`, for a file;
- `lgkit.checkpoint.postgres`, `.mysql` or `.redis`, for a server.

To learn how they work, read `_records`, `_values`, `_thread`, `base` and `memory`, in that order.
Then read `_log`, which is what the savers of files and servers share.
"""
