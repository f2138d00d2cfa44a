"""A real LangChain `Runnable` around a compiled graph.

Importing this module loads LangChain and Pydantic, so `_runnable` does so only when a program uses
a method that needs them.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any, get_origin, get_type_hints

from langchain_core.runnables import Runnable
from pydantic import create_model

from lgkit._engine.pydantic_views import acceptable, adapter_of, json_schema_of, model_of
from lgkit._introspect import is_model


class GraphRunnable(Runnable[Any, Any]):
    """Passes `invoke` and `stream` on to a graph, and describes its schemas to LangChain."""

    def __init__(self, graph: Any) -> None:
        self.subgraph = graph
        self.name = graph.name

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return self.subgraph.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return await self.subgraph.ainvoke(input, config, **kwargs)

    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
        return self.subgraph.stream(input, config, **kwargs)  # type: ignore[no-any-return]

    def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        return self.subgraph.astream(input, config, **kwargs)  # type: ignore[no-any-return]

    @property
    def InputType(self) -> Any:
        return self.subgraph._program.schemas.input.declared

    @property
    def OutputType(self) -> Any:
        return self.subgraph._program.schemas.output.declared

    def get_input_schema(self, config: Any = None) -> Any:
        return model_of(self.subgraph._program.schemas.input, self.get_name("Input"))

    def get_output_schema(self, config: Any = None) -> Any:
        schema, name = self.subgraph._program.schemas.output, self.get_name("Output")
        if schema.is_root or is_model(schema.declared):
            return model_of(schema, name)
        # A run need not write every key, so none is required.
        hints = get_type_hints(get_origin(schema.declared) or schema.declared)
        fields: Any = {
            key: (acceptable(hints[key]), None) for key in schema.stored if key[0] != "_"
        }
        return create_model(name, __config__={"arbitrary_types_allowed": True}, **fields)

    def config_schema(self, *, include: Any = None) -> Any:
        model, context = super().config_schema(include=include), self.subgraph.context_schema
        if context is None:
            return model
        return create_model(
            model.__name__, __base__=model, configurable=(acceptable(context), None)
        )

    def get_input_jsonschema(self, config: Any = None) -> dict[str, Any]:
        return json_schema_of(self.subgraph._program.schemas.input)

    def get_output_jsonschema(self, config: Any = None) -> dict[str, Any]:
        return json_schema_of(self.subgraph._program.schemas.output)

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        schema = self.subgraph.context_schema
        return adapter_of(schema).json_schema() if schema else None
