"""Give a tool or a chat model its answer, in place of calling it.

LangChain has no hook for that, so while a step runs, a few methods of its base classes are wrapped.
Outside a step's context they pass straight through, and so they do for a call that is to be made.
A call that is answered still goes through LangChain's own checks, callbacks and formatting.
"""

import asyncio
import copy
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial, wraps
from typing import Any, Protocol
from uuid import UUID, uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool

from lgkit.debugger._capture.output import Methods, patch_of_methods
from lgkit.debugger._capture.record import Answer, Parse
from lgkit.debugger._capture.threads import current_step
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._span import Unstored
from lgkit.types import Command, interrupt


class Step(Protocol):
    """What is asked of the step that a call is part of."""

    answers: dict[UUID, Answer]
    """By LangChain's id for a call."""

    @property
    def awaits_a_model(self) -> bool: ...
    def stops_before(self, tool: str) -> bool: ...
    def before_tool(
        self, tool: BaseTool, arguments: Any, parse: Parse, options: dict[str, Any]
    ) -> Answer | None: ...


_usual: Methods = {}


# Tools


def _arguments(tool: BaseTool, given: Any) -> Any:
    """Return what the model passed, without what was injected."""
    return tool._filter_injected_args(given) if isinstance(given, dict) else given


def _parsed(tool: Any, arguments: Any) -> Any:
    """Return arguments as the tool's schema converts and completes them, if it takes them."""
    try:
        return tool.tool_call_schema.model_validate(arguments).model_dump()
    except Exception:
        return arguments


def _to_run(step: Step, tool: BaseTool, given: Any, options: dict[str, Any]) -> BaseTool:
    """Return the tool, or a copy of it that only gives the answer."""
    options["run_id"] = options.get("run_id") or uuid4()
    shown = _arguments(tool, given)
    if (answer := step.before_tool(tool, shown, partial(_parsed, tool), options)) is None:
        return tool
    function, is_awaited = answer.function, False

    def run(*args: Any, **kwargs: Any) -> Any:
        for question in answer.questions:
            interrupt(question)
        if function is None:
            return _addressed(
                _given(answer, tool.name), answer.call_id, options.get("tool_call_id")
            )
        hidden = kwargs.keys() - _arguments(tool, kwargs).keys() - _parameters(function)
        result = function(*args, **{k: v for k, v in kwargs.items() if k not in hidden})
        if inspect.iscoroutine(result) and not is_awaited:
            with ThreadPoolExecutor(1) as pool:  # This thread may have an event loop.
                result = pool.submit(copy_context().run, asyncio.run, result).result()
        return result

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_awaited
        is_awaited = True
        await asyncio.sleep(answer.seconds)
        result = await asyncio.to_thread(run, *args, **kwargs)
        return await result if inspect.iscoroutine(result) else result

    twin = copy.copy(tool)
    vars(twin).update(_run=run, _arun=run_async, response_format="content")
    return twin


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set()


def _given(answer: Answer, name: str) -> Any:
    """Return a copy of the result, or raise it."""
    if is_partial(answer.result):
        raise RuntimeError(
            f"The recorded result of {name!r} has a value that the file could not keep, so it "
            f"cannot be given again. Put a function in its place: tools={{{name!r}: function}}."
        )
    if isinstance(answer.result, BaseException):
        raise answer.result
    return copied(answer.result)


def is_partial(value: Any) -> bool:
    if isinstance(value, Command | ToolMessage):
        return is_partial(value.update if isinstance(value, Command) else value.artifact)
    parts = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return type(value) is Unstored or any(map(is_partial, parts))


def _addressed(result: Any, old: str | None, new: str | None, is_whole: bool = True) -> Any:
    """Return a tool's result as the answer to the call `new`."""
    if isinstance(result, ToolMessage) and (is_whole or result.tool_call_id == old):
        return (
            result.model_copy(update={"tool_call_id": new, "id": None}) if new else result.content
        )
    if isinstance(result, Command):
        return replace(result, update=_addressed(result.update, old, new, False))
    if type(result) is dict:
        return {key: _addressed(item, old, new, False) for key, item in result.items()}
    return (
        [_addressed(item, old, new, False) for item in result] if type(result) is list else result
    )


@wraps(BaseTool.run)
def _run(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if step := current_step():
        self = _to_run(step, self, tool_input, options)
    return _usual[BaseTool, "run"](self, tool_input, *args, **options)


@wraps(BaseTool.arun)
async def _arun(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if (step := current_step()) and step.stops_before(self.name):
        self = await asyncio.to_thread(_to_run, step, self, tool_input, options)
    elif step:
        self = _to_run(step, self, tool_input, options)
    return await _usual[BaseTool, "arun"](self, tool_input, *args, **options)


# Chat models


def _reply(options: dict[str, Any]) -> ChatResult | None:
    step, manager = current_step(), options.get("run_manager")
    if not (answer := step and manager and step.answers.pop(manager.run_id, None)):
        return None
    reply = _given(answer, "the model")
    # With its old id, a reducer would take it for an edit of the earlier one.
    if answer.source and not answer.keeps_id:
        reply.id = str(uuid4())
    return ChatResult(generations=[ChatGeneration(message=reply)])


def _generate(self: BaseChatModel, *args: Any, **options: Any) -> Any:
    return _reply(options) or _usual[BaseChatModel, "_generate_with_cache"](self, *args, **options)


async def _agenerate(self: BaseChatModel, *args: Any, **options: Any) -> Any:
    usual = _usual[BaseChatModel, "_agenerate_with_cache"]
    step, manager = current_step(), options.get("run_manager")
    if step and manager and (answer := step.answers.get(manager.run_id)):
        await asyncio.sleep(answer.seconds)
    return _reply(options) or await usual(self, *args, **options)


def _should_stream(self: BaseChatModel, **options: Any) -> bool:
    """`stream` cannot be answered, and falls back on `invoke` if this says no."""
    if (step := current_step()) and step.awaits_a_model and "run_manager" not in options:
        return False
    return bool(_usual[BaseChatModel, "_should_stream"](self, **options))


_WRAPPERS: Methods = {
    (BaseTool, "run"): _run,
    (BaseTool, "arun"): _arun,
    (BaseChatModel, "_generate_with_cache"): _generate,
    (BaseChatModel, "_agenerate_with_cache"): _agenerate,
    (BaseChatModel, "_should_stream"): _should_stream,
}
wrapped = patch_of_methods(_WRAPPERS, _usual)
