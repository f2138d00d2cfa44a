"""Which of a tool's errors go back to the model, and in what words."""

import inspect
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin

from langchain_core.tools import ToolException
from pydantic import ValidationError
from pydantic_core import ErrorDetails

# These texts are sent to models. They match LangGraph's exactly, so that a prompt which was tuned
# on one runtime works on the other.
INVALID_TOOL_NAME_ERROR_TEMPLATE = (
    "Error: {requested_tool} is not a valid tool, try one of [{available_tools}]."
)
TOOL_CALL_ERROR_TEMPLATE = "Error: {error}\n Please fix your mistakes."
TOOL_INVOCATION_ERROR_TEMPLATE = (
    "Error invoking tool '{tool_name}' with kwargs {tool_kwargs} with error:\n {error}\n"
    " Please fix the error and try again."
)

ErrorHandling = bool | str | Callable[..., str] | type[Exception] | tuple[type[Exception], ...]


class ToolInvocationError(ToolException):
    """The arguments that a model gave do not fit the tool's schema.

    A `ToolNode` sends its `message` to the model, unless `handle_tool_errors` says otherwise.

    Args:
        tool_name: The tool's name.
        source: Pydantic's `ValidationError`.
        tool_kwargs: The arguments that the model gave.
        filtered_errors: The entries of `source.errors()` to put in the message: those about the
            model's arguments and not injected ones. By default, the whole of `source` is shown.
    """

    def __init__(
        self,
        tool_name: str,
        source: ValidationError,
        tool_kwargs: dict[str, Any],
        filtered_errors: list[ErrorDetails] | None = None,
    ) -> None:
        self.tool_name, self.tool_kwargs = tool_name, tool_kwargs
        self.source, self.filtered_errors = source, filtered_errors
        lines = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in filtered_errors or ()]
        self.message = TOOL_INVOCATION_ERROR_TEMPLATE.format(
            tool_name=tool_name, tool_kwargs=tool_kwargs, error="\n".join(lines) or source
        )
        super().__init__(self.message)


def report_bad_arguments(error: ToolInvocationError) -> str:
    """The default: the model hears of its own mistakes, and any other error is raised."""
    return error.message


def error_policy(
    handling: ErrorHandling,
) -> tuple[tuple[type[Exception], ...], Callable[[Any], str]]:
    """Read `handle_tool_errors` as the errors to catch, and a function from one to its message."""

    def standard(error: Exception) -> str:
        return TOOL_CALL_ERROR_TEMPLATE.format(error=repr(error))

    if not handling:
        return (), standard
    if handling is True:
        return (Exception,), standard
    if isinstance(handling, str):
        return (Exception,), lambda _: handling
    if isinstance(handling, type | tuple):
        return _exceptions(handling if isinstance(handling, tuple) else [handling]), standard
    if callable(handling):
        return _exceptions(_annotated_errors(handling)), handling
    raise ValueError(
        f"handle_tool_errors cannot be {handling!r}. Give a bool, a message, an exception class, a "
        "tuple of them, or a function of the error."
    )


def _annotated_errors(handler: Callable[..., str]) -> Sequence[Any]:
    parameters = inspect.signature(handler, eval_str=True).parameters.values()
    hint = next((parameter.annotation for parameter in parameters), Any)
    if hint in (inspect.Parameter.empty, Any):
        return [Exception]
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]


def _exceptions(kinds: Sequence[Any]) -> tuple[type[Exception], ...]:
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise ValueError(
                f"handle_tool_errors names {kind!r}, which is not an exception class. Name the "
                "errors to handle, as in `def handle(error: ValueError | KeyError)`."
            )
    return tuple(kinds)
