"""Each name is under LangGraph's module path, and takes LangGraph's parameters."""

import inspect

import pytest

from tests.compat.runtimes import Api

pytest.importorskip("langgraph")
pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = {
    "graph": "START END StateGraph MessagesState add_messages",
    "graph.state": "StateGraph CompiledStateGraph",
    "graph.message": "MessagesState add_messages push_message REMOVE_ALL_MESSAGES input_message_id",
    "channels": """BaseChannel LastValue AnyValue EphemeralValue UntrackedValue Topic DeltaChannel
        BinaryOperatorAggregate""",
    "constants": "START END TAG_HIDDEN TAG_NOSTREAM",
    "config": "get_config get_store get_stream_writer",
    "runtime": "Runtime ExecutionInfo RunControl get_runtime",
    "func": "entrypoint task",
    "managed": "IsLastStep RemainingSteps",
    "managed.is_last_step": "IsLastStep RemainingSteps",
    "types": """All CachePolicy Checkpointer Command Durability GraphOutput Interrupt Overwrite
        PregelTask RetryPolicy Send StateSnapshot StateUpdate StreamMode StreamWriter TimeoutPolicy
        interrupt""",
    "errors": """EmptyInputError GraphBubbleUp GraphDrained GraphInterrupt GraphRecursionError
        InvalidUpdateError NodeError NodeInterrupt NodeTimeoutError ParentCommand
        UnknownInterruptError is_invalid_resume""",
    "checkpoint.base": "BaseCheckpointSaver",
    "checkpoint.memory": "InMemorySaver MemorySaver",
    "checkpoint.sqlite": "SqliteSaver",
    "store.base": "BaseStore Item SearchItem InvalidNamespaceError",
    "store.memory": "InMemoryStore",
    "cache.base": "BaseCache",
    "cache.memory": "InMemoryCache",
    "cache.sqlite": "SqliteCache",
    "prebuilt": """ToolNode tools_condition create_react_agent InjectedState InjectedStore
        ToolRuntime""",
    "prebuilt.tool_node": "ToolNode ToolCallRequest ToolRuntime InjectedState tools_condition",
    "prebuilt.chat_agent_executor": "AgentState create_react_agent",
}
METHODS = {
    "graph.StateGraph": """add_node add_edge add_conditional_edges add_sequence set_entry_point
        set_finish_point set_conditional_entry_point set_node_defaults compile""",
    "graph.state.CompiledStateGraph": """invoke ainvoke stream astream batch abatch get_state
        aget_state get_state_history aget_state_history update_state aupdate_state bulk_update_state
        abulk_update_state get_graph aget_graph get_subgraphs with_config clear_cache""",
    "store.memory.InMemoryStore": "get put search delete list_namespaces aget aput asearch adelete",
    "runtime.RunControl": "request_drain",
}
# They configure LangGraph's stored format and its version 3 event streams.
MISSING_PARAMETERS = {"serde", "factory", "transformers"}

PATHS = [f"{module}.{name}" for module, names in NAMES.items() for name in names.split()]
PATHS += [f"{owner}:{name}" for owner, names in METHODS.items() for name in names.split()]


def find(package, path):
    path, _, method = path.partition(":")
    module, _, name = path.rpartition(".")
    found = getattr(Api(package).module(module), name)
    if name == "CompiledStateGraph" and method:
        found = Api(package).graph("a")
    return getattr(found, method) if method else found


def parameters(target):
    if not (inspect.isroutine(target) or inspect.isclass(target)):
        return {}
    try:
        listed = inspect.signature(target).parameters.values()
    except ValueError:  # An exception class or a TypedDict with no constructor of its own.
        return {}
    return {
        p.name: p
        for p in listed
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in MISSING_PARAMETERS
    }


@pytest.mark.parametrize("path", PATHS)
def test_a_call_that_suits_the_original_suits_lgkit(path):
    original, ours = find("langgraph", path), find("lgkit", path)
    if isinstance(original, str):
        assert ours == original
    if path.endswith("CompiledStateGraph"):  # Made by `compile`, never by a program.
        return
    expected, actual = parameters(original), parameters(ours)
    assert [name for name in expected if name not in actual] == []
    positional = [name for name, p in expected.items() if p.kind is not p.KEYWORD_ONLY]
    accepted = [name for name, p in actual.items() if p.kind is not p.KEYWORD_ONLY]
    assert accepted[: len(positional)] == positional
    required = {name for name, p in expected.items() if p.default is p.empty}
    assert {name for name, p in actual.items() if p.default is p.empty} <= required


@pytest.mark.parametrize("module", ["pregel"])
def test_a_module_that_is_out_of_scope_is_missing(module):
    with pytest.raises(ModuleNotFoundError):
        Api("lgkit").module(module)
