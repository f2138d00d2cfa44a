"""Build a recorded request of a chat model again, with changes, and send it.

A request is a model and its *keywords*: what the program bound to the model or passed with the
messages, such as `tools`. The model's own fields, such as its `temperature`, supply the rest.

Importing LangChain is slow, so this module is imported only when a request is to be sent.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import RunnableBinding
from langchain_core.utils.function_calling import convert_to_openai_tool

from lgkit._introspect import is_chat_model
from lgkit._text import preview
from lgkit.debugger._backends.head import warn_the_user
from lgkit.debugger._capture.tracebacks import headline
from lgkit.debugger._changes.diff import copied
from lgkit.debugger._marks import model_mark, models_in
from lgkit.debugger._secrets import keys_in
from lgkit.debugger._span import Span, usage_of
from lgkit.models._identity import reported
from lgkit.models._request_key import SAMPLING_SETTINGS

_ABOUT_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")
_FIELD_FOR = {"max_completion_tokens": "max_tokens"}


class Request(NamedTuple):
    model: Any
    keywords: dict[str, Any]


def prompt(messages: Any, system: Any) -> list[BaseMessage]:
    """Return the messages, with `system`, if it is given, in place of their system prompt."""
    if not isinstance(messages, list | tuple):
        raise TypeError(f"messages is a list of messages, not {preview(messages)}.")
    if not isinstance(system, str | SystemMessage | None):
        raise TypeError(f"system is the text of a system prompt, not {preview(system)}.")
    result = convert_to_messages(messages)
    if system is not None:
        while result and getattr(result[0], "role", result[0].type) in ("system", "developer"):
            del result[0]
        if system:
            result.insert(0, SystemMessage(system) if isinstance(system, str) else system)
    if not result:
        raise ValueError("There is no message to send. Pass at least one in messages=.")
    return result


def request(span: Span, graph: Any, model: Any, changes: Mapping[str, Any]) -> Request:
    """Return a call's request, for `model` if that is given, and with the user's `changes`."""
    bound: dict[str, Any] = {}
    while isinstance(model, RunnableBinding):
        model, bound = model.bound, {**model.kwargs, **bound}
    if model is not None and not is_chat_model(model):
        raise TypeError(f"model is a chat model, such as ChatOpenAI(...), not {preview(model)}.")
    keywords = _keywords(span, {*changes, *bound})
    offer = {name: keywords.pop(name) for name in _ABOUT_TOOLS if name in keywords}
    if model is None:
        model, is_native = span.request[0] if span.request else _found(span, graph), True
    else:
        is_native = reported(model).get("ls_provider") == span.details.get("provider")
        model, keywords = _carried(span, model, keywords, {*changes, *bound}, is_native=is_native)
    offer |= {name: changes[name] for name in _ABOUT_TOOLS if name in changes}
    if not is_native or changes.keys() & {"tools", "tool_choice"}:
        offer = _offered(model, offer)
    others = {name: value for name, value in changes.items() if name not in _ABOUT_TOOLS}
    keywords = {**keywords, **offer, **bound, **others}
    fields = {name: None for name, value in others.items() if value is None and name in vars(model)}
    if model.cache or get_llm_cache():  # It would give the old reply again.
        fields["cache"] = False  # type: ignore[assignment]
    return Request(
        model.model_copy(update=fields) if fields else model,
        {name: value for name, value in keywords.items() if value is not None},
    )


def ask(request: Request, messages: Sequence[BaseMessage], secrets: tuple[str, ...]) -> Span:
    """Send a request on this thread, so that an interrupt closes its connection."""
    model, keywords = request
    start = time.perf_counter()
    try:
        result = model.invoke(list(map(copied, messages)), **keywords)
    except Exception as error:
        result = headline(error, (*secrets, *keys_in({**vars(model), **keywords})))
    seconds, told = time.perf_counter() - start, reported(model, keywords)
    return Span(
        "model",
        str(told.get("ls_model_name") or type(model).__name__),
        list(messages),
        result=result,
        status="failed" if isinstance(result, str) else "done",
        seconds=seconds,
        usage=usage_of(result),
        details={"provider": told.get("ls_provider")},
    )


def _keywords(span: Span, replaced: set[str]) -> dict[str, Any]:
    """Return the keywords of the original request."""
    if span.request:
        return dict(span.request[1])
    details = span.details
    if lost := [name for name in details.get("unstored", ()) if name not in replaced]:
        raise ValueError(
            f"Call {span.id!r} was made with {' and '.join(lost)}, which a file cannot hold. "
            f"Pass {lost[0]}= again, or {lost[0]}=None to go without."
        )
    recorded = {**details.get("settings", {}), "tools": copied(details.get("tools"))}
    return {name: recorded[name] for name in details.get("keywords", ()) if name in recorded}


def _found(span: Span, graph: Any) -> Any:
    """Return the graph's model that made a call in another process."""
    if graph is None:
        why = "This history was loaded without its graph"
    else:
        models = {model_mark(model): model for model in models_in(graph)}
        if mark := span.details.get("model"):
            matches = [models[mark]] if mark in models else []
        else:
            matches = [m for m in models.values() if reported(m).get("ls_model_name") == span.name]
        if len(matches) == 1:
            return matches[0]
        why = (
            f"The graph has several models named {span.name!r}"
            if matches
            else f"No model was found in the graph with the name {span.name!r}, and the server "
            "and the settings of this call"
        )
    raise ValueError(f"{why}, so say which model to ask: retry(model=...).")


def _carried(
    span: Span, model: Any, keywords: Mapping[str, Any], replaced: set[str], *, is_native: bool
) -> Request:
    """Give another model those of a call's settings that it does not set itself."""
    sampling = {k: v for k, v in span.details.get("settings", {}).items() if k in SAMPLING_SETTINGS}
    fields, kept, dropped = {}, {}, []
    for name, value in {**sampling, **keywords}.items():
        field = _FIELD_FOR.get(name, name)
        is_own = field in model.model_fields_set and vars(model).get(field) is not None
        if value is None or is_own or replaced & {name, field}:
            continue
        if name != "stop" and field in SAMPLING_SETTINGS and field in vars(model):
            fields[field] = value
        elif is_native or name == "stop":
            kept[name] = value
        else:
            dropped.append(name)
    if dropped:
        warn_the_user(
            f"{type(model).__name__} is of another provider, so it is asked without the "
            f"original's {', '.join(dropped)}. Set what it needs on that model."
        )
    return Request(model.model_copy(update=fields) if fields else model, kept)


def _offered(model: Any, offer: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords that offer tools to this model, from those for any provider."""
    if not offer.get("tools"):
        return {}
    tools = [
        convert_to_openai_tool(each)
        for tool in offer["tools"]
        for each in (isinstance(tool, dict) and tool.get("function_declarations")) or [tool]
    ]
    choice = offer.get("tool_choice")
    if isinstance(choice, dict):
        choice = choice.get("function", choice).get("name") or choice.get("type")
    options = {"tool_choice": "any" if choice == "required" else choice} if choice else {}
    if choice == "none":  # Some providers would take that for a tool's name.
        return {**model.bind_tools(tools).kwargs, "tool_choice": _no_tool(model)}
    if offer.get("parallel_tool_calls") is not None:
        options["parallel_tool_calls"] = offer["parallel_tool_calls"]
    try:
        return dict(model.bind_tools(tools, **options).kwargs)
    except NotImplementedError:
        raise TypeError(
            f"{type(model).__name__} takes no tools. Pass tools=[] to ask it without them."
        ) from None


def _no_tool(model: Any) -> Any:
    return {"type": "none"} if reported(model).get("ls_provider") == "anthropic" else "none"
