"""Let a compiled graph take part in LangChain chains, without importing LangChain up front."""

import sys
from collections.abc import AsyncIterator
from typing import Any

_BORROWED = frozenset(
    {
        *("batch_as_completed", "abatch_as_completed", "astream_log"),
        *("transform", "atransform", "pipe", "pick", "assign", "bind", "map", "as_tool"),
        *("with_retry", "with_fallbacks", "with_listeners", "with_alisteners", "with_types"),
        *("input_schema", "get_input_schema", "get_input_jsonschema", "InputType"),
        *("output_schema", "get_output_schema", "get_output_jsonschema", "OutputType"),
        *("config_specs", "config_schema", "get_config_jsonschema", "get_context_jsonschema"),
    }
)
"""Methods that LangChain's `Runnable` builds on `invoke` and `stream`."""


class RunnableLike:
    name: str

    def _become_runnable(self) -> None:
        if runnable := getattr(sys.modules.get("langchain_core.runnables.base"), "Runnable", None):
            runnable.register(type(self))

    def _as_runnable(self) -> Any:
        from lgkit.graph._langchain import GraphRunnable

        self._become_runnable()
        return GraphRunnable(self)

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return (name or self.name) + (suffix or "")

    def astream_events(
        self, input: Any, config: Any = None, *, version: str = "v2", **kwargs: Any
    ) -> AsyncIterator[Any]:
        """Yield LangChain's events for the run, its nodes, and the models and tools in them."""
        if version not in ("v1", "v2"):
            raise ValueError(f"lgkit has no event stream of version {version!r}. Use 'v2'.")
        return self._as_runnable().astream_events(input, config, version=version, **kwargs)  # type: ignore[no-any-return]

    def batch(
        self,
        inputs: list[Any],
        config: Any = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Invoke the graph on each input, in parallel. `config` may be a list, one for each."""
        runnable = self._as_runnable()
        return runnable.batch(inputs, config, return_exceptions=return_exceptions, **kwargs)

    async def abatch(
        self,
        inputs: list[Any],
        config: Any = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> Any:
        runnable = self._as_runnable()
        return await runnable.abatch(inputs, config, return_exceptions=return_exceptions, **kwargs)

    def __or__(self, other: Any) -> Any:
        return self._as_runnable() | other

    def __ror__(self, other: Any) -> Any:
        return self._as_runnable().__ror__(other)

    def __getattr__(self, name: str) -> Any:
        if name in _BORROWED:
            return getattr(self._as_runnable(), name)
        hint = ""
        if name.startswith("draw_"):
            hint = f". Write graph.get_graph().{name}()."
        elif name.startswith(("add_", "remove_", "set_")) or name == "compile":
            hint = f". It is compiled already: call {name} on the builder."
        raise AttributeError(
            f"{type(self).__name__!r} object has no attribute {name!r}{hint}", name=name, obj=self
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_BORROWED]
