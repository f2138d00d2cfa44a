import asyncio
import inspect
import threading
from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    tool,
)
from pydantic import BaseModel

from lgkit.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime, tools_condition
from tests.prebuilt.both import Library, asking, contents, same


def ratio(top: int, bottom: int = 1) -> float:
    """Divide."""
    return top / bottom


def called_in_a_node(lg, node, given, **options):
    """Return what `node` gives for `given`; LangGraph's works only inside a graph."""
    results = []

    class State(lg.MessagesState):
        user: str

    async def call_async(state):
        results.append(await node.ainvoke(given))

    call = call_async if lg.mode == "async" else lambda state: results.append(node.invoke(given))
    lg.run(lg.line(call, State, **options), {"user": "from the graph"})
    return results[0]


def only_division(error: ZeroDivisionError | KeyError):
    return f"handled {error}"


@pytest.mark.parametrize(
    "call",
    [("ratio", {"top": "x", "bottom": []}), ("ratio", {"top": 1, "bottom": 0}), ("ratoi", {})],
    ids=["bad arguments", "tool raises", "unknown tool"],
)
@pytest.mark.parametrize(
    "handling",
    [None, True, False, "Oops", ValueError, (ZeroDivisionError,), only_division, lambda e: str(e)],
)
def test_errors(lg, handling, call):
    options = {} if handling is None else {"handle_tool_errors": handling}
    outcome = same(lg, lambda lg: lg.run(lg.line(lg.ToolNode([ratio], **options)), asking(call)))
    if isinstance(outcome, str):
        assert outcome in ("ToolInvocationError", "ZeroDivisionError")
    else:
        assert outcome["messages"][-1].status == "error"


@pytest.mark.parametrize("handling", [[ValueError], (ValueError, "x"), int, 3])
def test_a_bad_error_setting_is_refused_at_once(handling):
    with pytest.raises(ValueError, match="handle_tool_errors"):
        ToolNode([ratio], handle_tool_errors=handling)


class Chat(BaseModel):
    messages: list


@dataclass
class Talk:
    messages: list


MESSAGES = asking(("ratio", {"top": 4}), ("ratio", {"top": 1, "bottom": 2}))["messages"]


@pytest.mark.parametrize(
    "given",
    [
        MESSAGES,
        MESSAGES[0].tool_calls,
        Chat(messages=MESSAGES),
        Talk(MESSAGES),
        {"messages": [*MESSAGES, HumanMessage("later")]},
    ],
)
def test_every_form_of_input_in_a_graph_and_outside(lg, given):
    inside = same(lg, lambda lg: called_in_a_node(lg, lg.ToolNode([ratio]), given))
    for result in inside, lg.run(ToolNode([ratio]), given):
        assert contents({"messages": result} if given is MESSAGES else result) == ["4.0", "0.5"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"messages": []}, "Give the graph a message"),
        ([], "Give the graph a message"),
        ({"message": MESSAGES}, "Did you mean 'message'"),
        ({"messages": [HumanMessage("x")]}, "No AIMessage"),
    ],
)
def test_input_without_a_request_is_explained(given, message):
    with pytest.raises(ValueError, match=message):
        ToolNode([ratio]).invoke(given)


def test_another_messages_key():
    node = ToolNode([ratio], messages_key="对话")
    assert node.invoke({"对话": MESSAGES})["对话"][0].content == "4.0"
    assert tools_condition({"对话": MESSAGES}, "对话") == "tools"
    assert tools_condition([*MESSAGES, HumanMessage("x")]) == "__end__"


def answer(call_id):
    return ToolMessage("done", tool_call_id=call_id)


RESULTS = {
    "None": lambda lg, i: None,
    "dict": lambda lg, i: {"茶": 1},
    "blocks": lambda lg, i: [{"type": "text", "text": "a"}],
    "message": lambda lg, i: answer(i),
    "command": lambda lg, i: lg.Command(update={"messages": [answer(i)], "user": "b"}),
    "goto": lambda lg, i: lg.Command(goto="tools"),
    "parent": lambda lg, i: lg.Command(graph=lg.Command.PARENT, goto="z", update={"user": "b"}),
    "clears": lambda lg, i: lg.Command(
        update={"messages": [RemoveMessage(lg.REMOVE_ALL_MESSAGES)]}
    ),
    "list": lambda lg, i: [lg.Command(update={"user": "b"}), answer(i)],
    "bad: no answer": lambda lg, i: lg.Command(update={"user": "b"}),
    "bad: list update": lambda lg, i: lg.Command(update=[answer(i)]),
    "bad: list with no answer": lambda lg, i: [lg.Command(update={"user": "b"})],
    "bad: two answers": lambda lg, i: [answer(i), lg.Command(update={"messages": [answer(i)]})],
}


@pytest.mark.parametrize("kind", RESULTS)
def test_what_a_tool_may_return(lg, kind):
    def scenario(lg):
        def give(call_id: Annotated[str, InjectedToolCallId]):
            """Give."""
            return RESULTS[kind](lg, call_id)

        given = asking(("give", {}), ("ratio", {"top": 1}))
        return called_in_a_node(lg, lg.ToolNode([give, ratio]), given)

    outcome = same(lg, scenario)
    assert outcome == "ValueError" if kind.startswith("bad") else not isinstance(outcome, str)


def test_injection_overrules_the_model(lg):
    @dataclass
    class Context:
        shop: str

    def scenario(lg):
        class State(lg.MessagesState):
            user: str
            unset: str

        def peek(
            state: Annotated[dict, lg.InjectedState],
            user: Annotated[str, lg.InjectedState("user")],
            store: Annotated[Any, lg.InjectedStore()],
            runtime: lg.ToolRuntime[Context],
            unset: Annotated[str, lg.InjectedState("unset")] = "default",
            hidden: Annotated[str, InjectedToolArg] = "default",
        ):
            """Peek."""
            runtime.stream_writer("working")
            found = [sorted(state), user, store is runtime.store, unset, hidden]
            return [*found, runtime.context.shop, runtime.tool_call_id, runtime.tools[0].name]

        node = lg.ToolNode([peek])
        assert node.tools_by_name["peek"].tool_call_schema.model_fields == {}
        builder = lg.StateGraph(State, Context).add_node(node).add_edge(lg.START, "tools")
        forged = dict.fromkeys(["state", "user", "store", "runtime", "unset", "hidden"], "forged")
        given = {**asking(("peek", forged)), "user": "Ada"}
        graph = builder.compile(store=lg.InMemoryStore())
        return lg.run(graph, given, context={"shop": "s"}, stream_mode=["custom", "updates"])

    custom, (_, update) = same(lg, scenario)
    assert custom == ("custom", "working")
    seen = '[["messages", "user"], "Ada", true, "default", "default", "s", "c0", "peek"]'
    assert contents(update["tools"]) == [seen]


def test_bare_tool_calls_get_the_graphs_state(lg):
    def scenario(lg):
        def who(user: Annotated[str, lg.InjectedState("user")]):
            """Who."""
            return user

        return called_in_a_node(
            lg, lg.ToolNode([who]), asking(("who", {}))["messages"][0].tool_calls
        )

    assert contents(same(lg, scenario)) == ["from the graph"]


def test_markers_imported_from_langchain_work():
    theirs = Library("langgraph")

    def who(user: Annotated[str, theirs.InjectedState("user")], runtime: theirs.ToolRuntime):
        """Who."""
        return f"{user} {runtime.tool_call_id}"

    assert contents(ToolNode([who]).invoke({**asking(("who", {})), "user": "Ada"})) == ["Ada c0"]


def test_injection_into_a_tool_class_and_an_optional_parameter():
    class Who(BaseTool):
        name: str = "who"
        description: str = "Who."

        def _run(self, user: Annotated[str, InjectedState("user")], rt: ToolRuntime | None = None):
            return f"{user} {rt.tool_call_id}"

    assert contents(ToolNode([Who()]).invoke({**asking(("who", {})), "user": "Ada"})) == ["Ada c0"]


def test_what_cannot_be_injected_is_named_and_not_blamed_on_the_model():
    def who(user: Annotated[str, InjectedState("user")]):
        """Who."""

    def keep(store: Annotated[Any, InjectedStore]):
        """Keep."""

    node = ToolNode([who, keep])
    with pytest.raises(KeyError, match=r"'who' needs the state key 'user'.*'users'"):
        node.invoke({**asking(("who", {})), "users": "x"})
    with pytest.raises(ValueError, match=r"'who'.*user: .*valid string"):
        node.invoke({**asking(("who", {})), "user": 3})
    with pytest.raises(ValueError, match="'keep' needs a store"):
        node.invoke(asking(("keep", {})))


def retrying(request, execute):
    try:
        return execute(request)
    except ZeroDivisionError:
        return execute(request.override(tool_call={**request.tool_call, "args": {"top": 8}}))


WRAPPERS = {
    "retry": (retrying, "8.0"),
    "answer": (lambda request, _: answer(request.tool_call["id"]), "done"),
    "swap": (
        lambda request, execute: execute(
            request.override(tool=tool("ratio", description="d")(lambda top: top))
        ),
        "1",
    ),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_wrap_tool_call(lg, kind):
    wrapper, expected = WRAPPERS[kind]
    given = asking(("ratio", {"top": 1, "bottom": 0}))
    outcome = same(
        lg, lambda lg: lg.run(lg.line(lg.ToolNode([ratio], wrap_tool_call=wrapper)), given)
    )
    assert contents(outcome)[-1] == expected


def test_a_wrapper_can_replace_the_state(lg):
    def scenario(lg):
        def who(user: Annotated[str, lg.InjectedState("user")], runtime: lg.ToolRuntime):
            """Who."""
            return user + runtime.state["user"]

        node = lg.ToolNode(
            [who], wrap_tool_call=lambda r, run: run(r.override(state={"user": "x"}))
        )
        return lg.run(lg.line(node), asking(("who", {})))

    assert contents(same(lg, scenario))[-1] == "xx"


def test_each_caller_gets_its_own_wrapper_and_a_lone_one_is_never_skipped(lg):
    async def awrap(request, execute):
        return ToolMessage(f"async {(await execute(request)).content}", tool_call_id="c0")

    def wrap(request, execute):
        return ToolMessage(f"sync {execute(request).content}", tool_call_id="c0")

    def result(**wrappers):
        return contents(lg.run(ToolNode([ratio], **wrappers), asking(("ratio", {"top": 1}))))

    assert result(wrap_tool_call=wrap, awrap_tool_call=awrap) == [f"{lg.mode} 1.0"]
    assert result(awrap_tool_call=awrap) == ["async 1.0"]
    assert result(wrap_tool_call=wrap) == ["sync 1.0"]
    with pytest.raises(TypeError, match="returned None for the tool 'ratio'"):
        result(wrap_tool_call=lambda request, execute: None)


def test_a_wrapper_does_not_widen_the_errors_that_are_handled(lg):
    node = ToolNode([ratio], handle_tool_errors=KeyError, wrap_tool_call=lambda r, run: run(r))
    with pytest.raises(ZeroDivisionError):
        lg.run(node, asking(("ratio", {"top": 1, "bottom": 0})))


def test_sync_and_async_tools_run_at_once_and_answer_in_order(lg):
    together = threading.Barrier(3, timeout=20)

    def wait(name: str):
        """Wait."""
        together.wait()
        return name

    async def wait_async(name: str):
        """Wait."""
        return await asyncio.to_thread(wait, name)

    given = asking(("wait", {"name": "a"}), ("wait_async", {"name": "b"}), ("wait", {"name": "c"}))
    assert contents(lg.run(lg.line(ToolNode([wait, wait_async])), given))[1:] == ["a", "b", "c"]


def test_max_concurrency_limits_the_tools(lg):
    events = []

    async def work(n: int):
        """Work."""
        events.append(n)
        await asyncio.sleep(0.01)
        events.append(n)

    given = asking(*[("work", {"n": n}) for n in range(3)])
    lg.run(lg.line(ToolNode([work])), given, {"max_concurrency": 1})
    assert events == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("ids", [["x", "x"], ["", ""], ["call-1", "call-1"]])
def test_calls_that_share_an_id_all_run(ids):
    calls = [
        {"name": "ratio", "args": {"top": n}, "id": i, "type": "tool_call"}
        for n, i in enumerate(ids)
    ]
    assert contents(ToolNode([ratio]).invoke(calls)) == ["0.0", "1.0"]


def test_the_tools_stream(lg):
    def scenario(lg):
        def slow(top: int, runtime: lg.ToolRuntime):
            """Slow."""
            runtime.emit_output_delta("half")
            return 1 / top

        graph = lg.line(lg.ToolNode([slow], handle_tool_errors=True))
        return [
            lg.run(graph, asking(("slow", {"top": top})), stream_mode="tools") for top in (1, 0)
        ]

    events = [chunk["event"] for chunks in same(lg, scenario) for chunk in chunks]
    started = ["tool-started", "tool-output-delta"]
    assert events == [*started, "tool-finished", *started, "tool-error"]


def test_callbacks_and_tags_reach_the_tools(lg):
    seen = []

    class Spy(BaseCallbackHandler):
        def on_tool_start(self, serialized, text, *, tags, metadata, **_):
            seen.append(
                (serialized["name"], {"node", "run"} <= set(tags), metadata["langgraph_node"])
            )

    graph = lg.line(ToolNode([ratio], tags=["node"]))
    lg.run(graph, asking(("ratio", {"top": 1})), {"callbacks": [Spy()], "tags": ["run"]})
    assert seen == [("ratio", True, "tools")]


def test_fallbacks_work_as_on_any_runnable(lg):
    def scenario(lg):
        fallback = RunnableLambda(
            lambda state: {"messages": [("ai", type(state["error"]).__name__)]}
        )
        node = lg.ToolNode([ratio]).with_fallbacks([fallback], exception_key="error")
        return lg.run(lg.line(node), asking(("ratio", {"top": 1, "bottom": 0})))

    assert contents(same(lg, scenario))[-1] == "ZeroDivisionError"


@pytest.mark.parametrize(
    "name",
    [
        "ToolNode",
        "tools_condition",
        "ToolRuntime",
        "ToolCallRequest",
        "ToolInvocationError",
        "InjectedState",
        "create_react_agent",
        "create_supervisor",
    ],
)
def test_signatures(name):
    def parameters(package):
        found = inspect.signature(getattr(Library(package), name)).parameters.values()
        return [
            (p.name, p.kind, p.default if isinstance(p.default, str | int | None) else ...)
            for p in found
        ]

    assert parameters("lgkit") == parameters("langgraph")


@pytest.mark.parametrize(
    ("made", "arguments"),
    [
        (Tool("t", lambda text: text, "Plain."), {"__arg1": "x"}),
        (StructuredTool(name="t", args_schema={"properties": {}}, func=lambda a: a), {"a": "x"}),
    ],
    ids=["one string", "JSON schema"],
)
def test_other_kinds_of_tool(lg, made, arguments):
    result = same(lg, lambda lg: lg.run(lg.line(lg.ToolNode([made])), asking(("t", arguments))))
    assert contents(result)[-1] == "x"


def test_a_parameter_that_is_merely_named_runtime_is_the_models():
    def film(runtime: int):
        """Minutes."""
        return runtime

    assert contents(ToolNode([film]).invoke(asking(("film", {"runtime": 90})))) == ["90"]


def test_a_validation_node_checks_and_runs_nothing(lg):
    def scenario(lg):
        given = asking(("ratio", {"top": "1", "bottom": 0}), ("Chat", {}), ("ratio", {}))
        answers = lg.run(lg.line(lg.ValidationNode([ratio, Chat])), given)["messages"][1:]
        return answers, [message.additional_kwargs.get("is_error") for message in answers]

    answers, marks = same(lg, scenario)
    assert (answers[0].content, marks) == ('{"top":1,"bottom":0}', [None, True, True])
