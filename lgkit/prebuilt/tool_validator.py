"""Check a model's tool calls against their schemas, without running anything."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, create_schema_from_function
from pydantic import BaseModel, ValidationError

from lgkit._text import suggest
from lgkit.prebuilt._state import last_ai_message, messages_of
from lgkit.prebuilt._tool_results import Shape

__all__ = ["ValidationNode"]


def _ask_to_fix(error: BaseException, call: ToolCall, schema: type[BaseModel]) -> str:
    return f"{error!r}\n\nRespond after fixing all validation errors."


class ValidationNode(Runnable[Any, Any]):
    """A node that checks the tool calls of the latest AI message, and runs no tool.

    It answers each call with a `ToolMessage` that holds the validated arguments as JSON, or else
    what is wrong with them and `additional_kwargs["is_error"]`. Route errors back to the model to
    have it correct the data that it extracts.

    Args:
        schemas: Pydantic models, tools or functions. A call is checked against the one of its name.
        format_error: A function of `(error, call, schema)` that returns the text for a call that
            does not fit. By default, the error and a request to fix it.
        name: The node's name under `add_node(validation_node)`.
        tags: Tags for the node's run, which callback handlers see.
    """

    def __init__(
        self,
        schemas: Sequence[BaseTool | type[BaseModel] | Callable[..., Any]],
        *,
        format_error: Callable[[BaseException, ToolCall, type[BaseModel]], str] | None = None,
        name: str = "validation",
        tags: list[str] | None = None,
    ) -> None:
        self.name, self.tags = name, tags or []
        self.schemas_by_name = dict(map(_named_schema, schemas))
        self._format_error = format_error or _ask_to_fix

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Check the calls. Return the answers as `{"messages": [...]}`, or as a list for a list.

        Args:
            input: A state with the key `messages`, or a list of messages.
            config: A LangChain config, for callbacks and tags.
            **kwargs: Part of LangChain's `Runnable` interface. This node has no use for any.
        """
        config = {**(config or {}), "tags": [*(config or {}).get("tags", ()), *self.tags]}
        return self._call_with_config(self._validate_all, input, config, **kwargs)

    def _validate_all(self, state: Any) -> Any:
        if (asking := last_ai_message(messages_of(state))) is None:
            raise ValueError(f"No AIMessage found in the input of ValidationNode {self.name!r}.")
        shape = Shape("messages", is_list=isinstance(state, list))
        return shape.update([self._validate(call) for call in asking.tool_calls])

    def _validate(self, call: ToolCall) -> ToolMessage:
        name = call["name"]
        if (schema := self.schemas_by_name.get(name)) is None:
            choices = suggest(name, self.schemas_by_name)
            raise KeyError(f"ValidationNode {self.name!r} has no schema named {name!r}. {choices}")
        try:
            text, marks = schema.model_validate(call["args"]).model_dump_json(), {}
        except ValidationError as error:
            text, marks = self._format_error(error, call, schema), {"is_error": True}
        return ToolMessage(text, name=name, tool_call_id=call["id"], additional_kwargs=marks)


def _named_schema(given: Any) -> tuple[str, Any]:
    name, schema = (given.name, given.args_schema) if isinstance(given, BaseTool) else (None, given)
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return name or schema.__name__, schema
    if callable(schema):
        return schema.__name__, create_schema_from_function("Validation", schema)
    raise ValueError(
        f"ValidationNode cannot check against {given!r}. Give a Pydantic model, a function, or a "
        "tool whose args_schema is a Pydantic model."
    )
