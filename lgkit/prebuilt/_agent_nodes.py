"""The nodes in which an agent talks to its model."""

import inspect
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableSequence
from langchain_core.utils.function_calling import convert_to_openai_tool

from lgkit._engine.actions import Action
from lgkit._engine.schema import Schema
from lgkit._text import listed
from lgkit.prebuilt._flow import Flow, FlowRunnable, calling
from lgkit.prebuilt._state import messages_of, values_of
from lgkit.runtime import Runtime, get_runtime

_OUT_OF_STEPS = "Sorry, need more steps to process this request."


def with_tools(model: Any, tools: Sequence[Any], **options: Any) -> Any:
    """Return `model` with `tools` bound. A function that chooses the model binds its own."""
    if isinstance(model, str):
        model = _named_model(model)
    if not isinstance(model, Runnable):
        if callable(model):
            return model
        raise TypeError(
            f"An agent's model cannot be {model!r}. Give a chat model, a name such as "
            "'openai:gpt-4o', or a function of (state, runtime) that returns a chat model."
        )
    step = _model_step(model)
    if isinstance(step, RunnableBinding) and "tools" in step.kwargs:
        _check_bound(step.kwargs["tools"], tools)
        return model
    if not tools:
        return model
    if not hasattr(step, "bind_tools"):
        raise TypeError(f"The agent's model, a {type(step).__name__}, has no bind_tools method.")
    accepted = inspect.signature(step.bind_tools).parameters
    bound = step.bind_tools(tools, **{k: v for k, v in options.items() if k in accepted})
    if isinstance(step, RunnableBinding) and isinstance(bound, RunnableBinding):
        bound = step.bind(**bound.kwargs)
    if isinstance(model, RunnableSequence):
        return RunnableSequence(*(bound if each is step else each for each in model.steps))
    return bound


def _named_model(name: str) -> Any:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError as error:
        raise ImportError(
            f"Naming a model, as in {name!r}, needs `pip install langchain`. Or pass the model "
            "itself, such as lgkit.models.chat_model()."
        ) from error
    return init_chat_model(name)


def _model_step(model: Any) -> Any:
    steps = model.steps if isinstance(model, RunnableSequence) else [model]
    return next((step for step in steps if hasattr(step, "bind_tools")), model)


def _check_bound(bound: Sequence[Any], tools: Sequence[Any]) -> None:
    def names(given: Sequence[Any]) -> set[str]:
        schemas = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in given]
        return {s.get("function", s).get("name") or s.get("type", "") for s in schemas}

    # A bound tool whose name cannot be read is in a provider's own format, so it is not checked.
    if names(bound) != names(tools) and "" not in names(bound):
        raise ValueError(
            f"The model is bound to the tools [{listed(sorted(names(bound)))}], but the agent has "
            f"[{listed(sorted(names(tools)))}]. Pass the model without bind_tools."
        )


def _chosen(model: Any, state: Any) -> Flow[Any]:
    if isinstance(model, Runnable):
        return model
    return (yield calling(model, state, get_runtime()))


class ModelNode(FlowRunnable):
    """Ask the model what to say, or which tools to call."""

    def __init__(self, model: Any, prompt: Any, schema: type, agent_name: str | None) -> None:
        if not (isinstance(prompt, str | SystemMessage | Runnable | None) or callable(prompt)):
            raise ValueError(
                f"An agent's prompt cannot be {prompt!r}. Give text, a SystemMessage, a prompt "
                "template, or a function of the state."
            )
        self.name = "call_model"
        self._model, self._schema, self._agent_name = model, Schema(schema), agent_name
        self._prompt = SystemMessage(prompt) if isinstance(prompt, str) else prompt

    def _flow(self, input: Any, config: RunnableConfig) -> Flow[Any]:
        values = dict(values_of(input))
        messages = values.pop("llm_input_messages", None) or messages_of(input)
        _check_answered(messages)
        values["messages"] = messages
        state = self._schema.build(values)
        model = yield from _chosen(self._model, state)
        request = yield from self._request(state, config)
        reply = yield calling(model, request, config)
        reply.name = self._agent_name
        steps_left = values.get("remaining_steps")
        if getattr(reply, "tool_calls", None) and steps_left is not None and steps_left < 2:
            reply = AIMessage(_OUT_OF_STEPS, id=reply.id)
        return {"messages": [reply]}

    def _request(self, state: Any, config: RunnableConfig) -> Flow[Any]:
        prompt = self._prompt
        if isinstance(prompt, SystemMessage | None):
            return [*([prompt] if prompt else []), *messages_of(state)]
        action = Action(prompt)
        runtime: Runtime[Any] = get_runtime()
        offered = {
            "config": config,
            "runtime": runtime,
            "store": runtime.store,
            "writer": runtime.stream_writer,
        }
        made = yield calling(action, state, **{name: offered[name] for name in action.injected})
        # A function may choose a prompt template, which is then filled in from the state.
        return (yield calling(made, state, config)) if isinstance(made, Runnable) else made


def _check_answered(messages: Sequence[Any]) -> None:
    answered = {m.tool_call_id for m in messages if isinstance(m, ToolMessage)}
    calls = (call for m in messages if isinstance(m, AIMessage) for call in m.tool_calls)
    if waiting := [
        f"{call['name']} ({call['id']})" for call in calls if call["id"] not in answered
    ]:
        raise ValueError(
            "Found AIMessages with tool_calls that do not have a corresponding ToolMessage: "
            f"{listed(waiting)}. Models refuse such a history. If the thread is paused, resume it "
            "before sending new input; otherwise add a ToolMessage for each call."
        )


class StructuredResponseNode(FlowRunnable):
    """Ask the model for its answer in the response format."""

    def __init__(self, model: Any, response_format: Any) -> None:
        self.name = "generate_structured_response"
        self._model = model
        has_prompt = isinstance(response_format, tuple)
        prompt, self._format = response_format if has_prompt else (None, response_format)
        self._preface = [SystemMessage(prompt)] if prompt else []

    def _flow(self, input: Any, config: RunnableConfig) -> Flow[Any]:
        model = _model_step((yield from _chosen(self._model, input)))
        plain: Any = model.bound if isinstance(model, RunnableBinding) else model
        request = [*self._preface, *messages_of(input)]
        response = yield calling(plain.with_structured_output(self._format), request, config)
        return {"structured_response": response}
