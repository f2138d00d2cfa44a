"""Arguments, attributes and calls that LangGraph takes, though its manual does not teach them."""

import warnings

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from tests.compat.runtimes import END, START, THREAD, State, history, mark, questions

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("path_map", [("b",), {"b"}, "b", [], {}])
@pytest.mark.parametrize("choice, log", [("b", "ab"), ("c", "ac"), (END, "a")])
def test_only_a_dict_or_a_list_limits_a_router(lg, path_map, choice, log):
    builder = lg.builder("a", b={}, c={}).add_conditional_edges("a", lambda s: choice, path_map)
    assert builder.compile().invoke({"x": 0})["log"] == list(log)


def test_a_default_takes_what_a_tuple_of_targets_lacks(kit):
    builder = kit.builder("a", b={}, c={})
    builder.add_conditional_edges("a", lambda s: "?", ("b",), default="c")
    assert builder.compile().invoke({"x": 0})["log"] == ["a", "c"]


@pytest.mark.parametrize("during, saved", [(True, 4), (False, 1)])
def test_checkpoint_during_is_durability(lg, during, saved):
    graph = lg.saved("a>b")
    graph.invoke({"x": 0}, THREAD, checkpoint_during=during)
    assert len(history(graph)) == saved
    with pytest.raises(ValueError, match="durability"):
        graph.invoke({"x": 0}, THREAD, checkpoint_during=during, durability="sync")


def test_get_config_works_in_any_runnable(lg):
    @tool
    def user() -> str:
        """Name the user."""
        return lg.get_config()["configurable"]["user"]

    assert user.invoke({}, {"configurable": {"user": "李"}}) == "李"
    inner = RunnableLambda(lambda _: lg.get_config()["configurable"]["user"])
    graph = lg.graph("a", a=lambda s: {"x": inner.invoke(s, {"configurable": {"user": "inner"}})})
    assert graph.invoke({"x": 0}, {"configurable": {"user": "outer"}})["x"] == "inner"
    with pytest.raises(RuntimeError):
        lg.get_config()


def test_graph_interrupt_raised_with_a_question_pauses(lg):
    def stop(state):
        raise lg.GraphInterrupt("Go on?")

    graph = lg.saved("a>b", b=stop)
    result = graph.invoke({"x": 0}, THREAD)
    assert result["log"] == ["a"]
    assert graph.get_state(THREAD).next == ("b",)
    if lg.package == "lgkit":
        assert questions(result) == ["Go on?"]


def test_pydantic_reads_the_messages_of_messages_state(lg):
    state = TypeAdapter(lg.MessagesState).validate_python(
        {"messages": [{"type": "ai", "content": "好"}]}
    )
    assert state == {"messages": [AIMessage("好")]}
    schema = lg.graph("a", lg.MessagesState).get_input_jsonschema()
    assert {"$ref": "#/$defs/AIMessage"} in schema["properties"]["messages"]["items"]["oneOf"]


class Answer(TypedDict):
    x: int


def test_a_graph_shows_its_keys_and_schemas(lg):
    builder = lg.StateGraph(State, context_schema=Answer, output_schema=Answer)
    builder.add_node("a", mark("a")).add_edge(START, "a")
    assert not builder.compiled
    graph = builder.compile()
    assert builder.compiled
    assert builder.branches["a"] == {}
    assert graph.input_channels == START
    assert graph.output_channels == ["x"]
    assert graph.stream_channels == graph.stream_channels_list == ["log", "x"]
    assert graph.output_schema().model_dump() == {"x": None}
    config = graph.get_config_jsonschema()
    assert config["properties"]["configurable"]["$ref"] == "#/$defs/Answer"
    assert lg.graph("a", dict).output_channels == "__root__"
    assert graph.validate() is graph
    graph.interrupt_before_nodes = ["b"]
    with pytest.raises(ValueError, match="b"):
        graph.validate()


def test_an_overwrite_prints_alike(lg):
    assert repr(lg.Overwrite([1])) == "Overwrite(value=[1], type='__overwrite__')"


def test_omit_payload_shows_nothing(lg):
    assert lg.omit_payload({"secret": 1}) == {}


def test_a_builders_nodes_and_edges_can_be_edited_in_place(lg):
    builder = lg.builder("a>b")
    earlier, edges = builder.compile(), builder.edges
    builder.add_node("c", mark("c")).add_node("d", mark("d")).add_edge("c", "d")
    edges.remove(("a", "b"))
    del builder.nodes["b"]
    builder.edges.add(("a", "c"))
    assert builder.edges == {(START, "a"), ("a", "c"), ("c", "d")}
    assert builder.compile().invoke({"x": 0})["log"] == ["a", "c", "d"]
    assert earlier.invoke({"x": 0})["log"] == ["a", "b"]


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda lg, value: lg.Overwrite(value),
        lambda lg, value: {"__overwrite__": value},
        lambda lg, value: {"type": "__overwrite__", "value": value},
    ],
)
def test_each_form_of_overwrite_takes_messages_in_any_form(lg, overwrite):
    graph = lg.graph("a", lg.MessagesState, a=lambda s: {"messages": overwrite(lg, [("ai", "新")])})
    (message,) = graph.invoke({"messages": "old"})["messages"]
    assert (message.type, message.content, bool(message.id)) == ("ai", "新", True)


def test_a_made_up_checkpoint_id_starts_a_new_thread(lg):
    graph, config = lg.saved("a"), {"configurable": {"thread_id": "t", "checkpoint_id": "mine"}}
    with warnings.catch_warnings(record=True, action="always") as caught:
        graph.invoke({"x": 0}, config)
    assert graph.get_state(THREAD).values == {"log": ["a"], "x": 0}
    if lg.package == "lgkit":
        assert "Leave checkpoint_id out" in str(caught[0].message)
        with pytest.raises(lg.EmptyInputError, match="mine"):
            graph.invoke({"x": 0}, config)


@pytest.mark.filterwarnings("ignore:.*which is no node")
def test_a_command_to_start_leads_nowhere(lg):
    graph = lg.graph("a>b", a=lambda s: lg.Command(goto=START))
    assert graph.invoke({"x": 0})["log"] == ["b"]


def test_a_tuple_of_modes_does_not_name_them(lg):
    chunks = lg.graph("a").stream({"x": 0}, stream_mode=("updates", "custom"))
    assert list(chunks) == [{"a": {"log": ["a"]}}]


def test_print_mode_prints_in_bold(lg, capsys):
    lg.graph("a").invoke({"x": 0}, print_mode="updates")
    assert capsys.readouterr().out == "\x1b[1m[updates]\x1b[0m {'a': {'log': ['a']}}\n"


def test_a_callable_with_an_invoke_of_its_own_is_called(lg):
    class Agent:
        def invoke(self, question):
            return question + 1

        async def ainvoke(self, question):
            return self.invoke(question)

        def __call__(self, state):
            return {"x": self.invoke(state["x"])}

    assert lg.graph("a", a=Agent()).invoke({"x": 1})["x"] == 2


class Empty(TypedDict):
    pass


def test_a_state_with_no_keys_yet_holds_nothing(lg):
    seen = []
    assert lg.saved("a", Empty, a=seen.append).invoke({"x": 1}, THREAD) is None
    assert seen == [{}]


def test_a_node_shows_its_settings(lg):
    policy = lg.RetryPolicy(max_attempts=2)
    builder = lg.builder("a>b", a={"retry_policy": policy, "metadata": {"k": 1}})
    assert [spec.retry_policy for spec in builder.nodes.values()] == [policy, None]
    assert builder.compile().nodes["a"].metadata == {"k": 1}
