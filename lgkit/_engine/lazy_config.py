"""The config that LangChain's Runnables inherit from a task, built only if one asks for it."""

from collections import UserDict
from typing import Any

from lgkit._engine.once import cached_property
from lgkit._engine.task import Task


class LazyConfig(UserDict[str, Any]):
    _task: Task

    @classmethod
    def of(cls, task: Task) -> "LazyConfig":
        config = cls.__new__(cls)  # `UserDict`'s own operators need its constructor as it is.
        config._task = task
        return config

    @cached_property
    def data(self) -> dict[str, Any]:
        return self._task.full_config

    def copy(self) -> Any:
        return self.data.copy()

    def items(self) -> Any:
        return self.data.items()
