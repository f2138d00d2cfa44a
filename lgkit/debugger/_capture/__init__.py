"""What is heard while a step runs.

`watcher` runs the step and gathers it all into the step's log: prints (`output`), errors
(`tracebacks`), calls (`calls`, `nesting`, `pool`) and slips (`findings`, `assignments`).
`record` and `stand_ins` answer a call that is not to be made again. `inheriting` passes calls on to
a branch that starts in the middle of a step. `threads` follows a step into its own threads.
"""
