"""Let a compiled graph take part in LangChain chains, without importing LangChain up front.

A compiled graph does not inherit from LangChain's `Runnable`, as that would load LangChain in every
program. When one of `Runnable`'s methods is asked for, the graph wraps itself in a `GraphRunnable`
and uses that object's method.
"""

from collections.abc import AsyncIterator
from typing import Any

from lgkit._imports import when_imported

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


def register_as_runnable(cls: type) -> None:
    """Make `isinstance(graph, Runnable)` true, once the program has loaded LangChain."""
    when_imported("langchain_core.runnables.base", lambda module: module.Runnable.register(cls))


class RunnableLike:
    """The methods of LangChain's `Runnable`, for a class that has `invoke` and `stream`."""

    name: str

    def _as_runnable(self) -> Any:
        from lgkit.graph._langchain import GraphRunnable

        return GraphRunnable(self)

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        """Return the graph's name, as LangChain uses it for runs and schemas.

        Args:
            suffix: Text to append, such as "Input".
            name: A name to use in place of the graph's own.
        """
        return (name or self.name) + (suffix or "")

    def astream_events(
        self, input: Any, config: Any = None, *, version: str = "v2", **kwargs: Any
    ) -> AsyncIterator[Any]:
        """Run the graph, and yield LangChain's events for it, its nodes, models and tools.

        Each event is a dict with the keys "event" (such as "on_chat_model_stream"), "name", "data",
        "run_id", "tags" and "metadata".

        Args:
            input: What `invoke` takes: the input, None to continue, or a `Command`.
            config: The run's config, as for `invoke`. LangChain's default `recursion_limit` of 25
                applies, unless this or `compile` gives another.
            version: The version of LangChain's event format: "v2", or the older "v1".
            **kwargs: LangChain's filters, such as `include_names` and `exclude_tags`, and keywords
                of `astream`, such as `context`.
        """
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
        """Invoke the graph on several inputs in parallel, and return the results in their order.

        Args:
            inputs: One input for each run.
            config: One config for all runs, or a list with one for each. With a checkpointer, give
                each its own `thread_id`. LangChain's default `recursion_limit` of 25 applies,
                unless this or `compile` gives another.
            return_exceptions: If True, a failed run's exception is its result, and is not raised.
            **kwargs: Keywords of `invoke`, such as `context`, for every run.
        """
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
        """The async form of `batch`, with the same arguments."""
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
        elif name == "stream_events":
            hint = ". lgkit has no version 3 event streams. Use stream(), or astream_events()."
        raise AttributeError(
            f"{type(self).__name__!r} object has no attribute {name!r}{hint}", name=name, obj=self
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_BORROWED]
