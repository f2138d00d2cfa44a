"""What is heard while a step runs.

`watcher` runs the step and gathers it all into the step's log: prints (`output`), errors
(`tracebacks`), model and tool calls (`calls`, `pool`) and slips (`findings`, `assignments`).
`reuse` and `ledger` answer a model's request from the record.
"""
