"""The functional API: write a workflow as ordinary functions, with no graph to build.

`entrypoint` turns a function into a workflow that has all the methods of a compiled graph. `task`
marks a piece of its work. With a checkpointer, a task that has finished is not run again when the
workflow resumes after a question or a failure.
"""

from lgkit.func._entrypoint import entrypoint
from lgkit.func._task import task

__all__ = ["entrypoint", "task"]
