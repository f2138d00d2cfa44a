"""Graphs inside graphs: as nodes and called, nested and in parallel."""

import pytest

from tests.compat.runtimes import START, THREAD, history, questions

IN = {"x": 0}


@pytest.fixture(params=["node", "called"])
def nest(request):
    def nest(child):
        return child if request.param == "node" else lambda state: child.invoke(state)

    return nest


def names(namespace):
    return tuple(part.partition(":")[0] for part in namespace)


def test_a_child_returns_its_whole_state(lg, nest):
    assert lg.graph("a>s", s=nest(lg.graph("i"))).invoke({})["log"] == ["a", "a", "i"]


def test_inherited_messages_appear_once(lg, nest):
    child = lg.graph("i", lg.MessagesState, i=lambda s: {"messages": [("ai", "pong")]})
    result = lg.saved("s", lg.MessagesState, s=nest(child)).invoke({"messages": "ping"}, THREAD)
    assert [m.content for m in result["messages"]] == ["ping", "pong"]


def test_namespaces(lg, nest):
    inner = lg.graph("i", i=lambda s, config: {"log": [config["configurable"]["checkpoint_ns"]]})
    graph = lg.saved("s", s=nest(lg.graph("m", m=nest(inner))))
    chunks = list(graph.stream(IN, THREAD, subgraphs=True))
    assert [names(ns) for ns, _ in chunks] == [("s", "m"), ("s",), ()]
    assert chunks[1][0] == (f"s:{history(graph)[1].tasks[0].id}",)
    assert graph.get_state(THREAD).values["log"][0].startswith("|".join(chunks[0][0]) + "|i:")


def test_a_second_call_in_one_task_is_numbered(lg):
    child = lg.graph("i")
    graph = lg.saved("s", s=lambda s: child.invoke(child.invoke(s)))
    first, second, _ = (ns for ns, _ in graph.stream(IN, THREAD, subgraphs=True))
    assert second == (*first, "1")


def test_custom_chunks_of_a_child_need_subgraphs(lg, nest):
    graph = lg.graph("s", s=nest(lg.graph("i", i=lambda s, writer: writer("hi"))))
    assert list(graph.stream(IN, stream_mode="custom")) == []
    ((ns, mode, data),) = graph.stream(IN, stream_mode=["custom"], subgraphs=True)
    assert (names(ns), mode, data) == (("s",), "custom", "hi")


@pytest.mark.parametrize("setting, runs", [(None, 1), (True, 1), (False, 2)])
def test_resuming_a_child(lg, nest, setting, runs):
    ran = []
    child = lg.builder("i>j", i=lambda s: ran.append(1), j=lg.asking("?")).compile(setting)
    graph = lg.saved("s", s=nest(child))
    graph.invoke(IN, THREAD)
    (task,) = graph.get_state(THREAD).tasks
    namespace = None if setting is False else f"s:{task.id}"
    assert (task.state and task.state["configurable"]["checkpoint_ns"]) == namespace
    assert graph.invoke(lg.Command(resume="yes"), THREAD)["log"] == ["yes"]
    assert len(ran) == runs


@pytest.mark.parametrize("setting, seen", [(None, 1), (True, 2), (False, 1)])
def test_what_a_child_remembers_between_calls(lg, setting, seen):
    child = lg.builder("i").compile(checkpointer=setting)
    graph = lg.saved("s", s=lambda s: {"x": len(child.invoke(IN)["log"])})
    graph.invoke(IN, THREAD)
    assert graph.invoke(IN, THREAD)["x"] == seen
    namespace, _ = next(graph.stream(IN, THREAD, subgraphs=True))
    assert (namespace == ("s",)) == (setting is True)


def test_a_root_graph_cannot_inherit_a_checkpointer(lg):
    with pytest.raises(RuntimeError):
        lg.builder("a").compile(checkpointer=True).invoke(IN, THREAD)


def test_state_history_and_edit_of_a_paused_child(lg, nest):
    child = lg.graph("i>j", j=lambda s: {"log": [lg.interrupt("?"), s["x"]]})
    graph = lg.saved("s", s=nest(child))
    (pause,) = graph.invoke(IN, THREAD)["__interrupt__"]
    outer = graph.get_state(THREAD, subgraphs=True)
    inner = outer.tasks[0].state
    assert (inner.values["log"], inner.next, inner.interrupts) == (["i"], ("j",), (pause,))
    outer_id, inner_id = (s.config["configurable"]["checkpoint_id"] for s in (outer, inner))
    assert inner.metadata["parents"] == {"": outer_id}
    where = inner.config["configurable"]
    assert where["checkpoint_map"] == {"": outer_id, where["checkpoint_ns"]: inner_id}
    steps = history(graph, graph.get_state(THREAD).tasks[0].state)
    assert [s.next for s in steps] == [(START,), ("i",), ("j",)]
    graph.update_state(inner.config, {"x": 7})
    assert graph.invoke(lg.Command(resume="yes"), THREAD)["log"] == ["i", "yes", 7]


def test_a_breakpoint_in_a_child(lg, nest):
    graph = lg.saved("s>z", s=nest(lg.builder("i>j").compile(interrupt_before=["j"])))
    assert graph.invoke(IN, THREAD) == {"log": [], "x": 0}
    assert graph.invoke(None, THREAD)["log"] == ["i", "j", "z"]


def test_naming_the_newest_checkpoint_does_not_restart_a_child(lg, nest):
    ran = []
    graph = lg.saved("s", s=nest(lg.graph("i>j", i=lambda s: ran.append(1), j=lg.asking("?"))))
    graph.invoke(IN, THREAD)
    assert graph.invoke(lg.Command(resume=12), graph.get_state(THREAD).config)["log"] == [12]
    assert ran == [1]


def test_one_map_answers_parallel_children(lg, nest):
    child = lg.graph("i", i=lambda s: {"log": [lg.interrupt(s["x"])]})
    builder = lg.builder("", s=lambda s: {"log": child.invoke(s)["log"]})
    builder.add_conditional_edges(START, lambda s: [lg.Send("s", {"x": x}) for x in (1, 2, 3)])
    graph = lg.saved("outer", outer=nest(builder.compile()))
    pending = graph.invoke(IN, THREAD)["__interrupt__"]
    answers = {pause.id: pause.value * 10 for pause in pending}
    assert graph.invoke(lg.Command(resume=answers), THREAD)["log"] == [10, 20, 30]


def test_a_node_and_its_child_each_ask(lg):
    child = lg.graph("i", i=lg.asking("inner?"))
    graph = lg.saved("s", s=lambda s: {"log": [lg.interrupt("outer?"), *child.invoke(s)["log"]]})
    assert questions(graph.invoke(IN, THREAD)) == ["outer?"]
    assert questions(graph.invoke(lg.Command(resume=1), THREAD)) == ["inner?"]
    assert graph.invoke(lg.Command(resume=2), THREAD)["log"] == [1, 2]


def test_a_command_to_the_parent(lg, nest):
    command = lg.Command(graph=lg.Command.PARENT, update={"log": ["up"]}, goto="target")
    child = lg.graph("i>j>k", j=lambda s: command)
    graph = lg.graph("s>static", s=nest(child), target={})
    assert graph.invoke({})["log"] == ["up", "static", "target"]
    with pytest.raises(lg.ParentCommand):
        child.invoke({})


def test_a_child_shares_context_store_and_configurable(lg, nest):
    def look(state, config, runtime):
        return {"log": [config["configurable"]["user"], runtime.context, runtime.store is store]}

    store = lg.InMemoryStore()
    graph = lg.builder("s", s=nest(lg.graph("i", i=look))).compile(store=store)
    result = graph.invoke({}, {"configurable": {"user": "li"}}, context={"k": 1})
    assert result["log"] == ["li", {"k": 1}, True]


def test_xray_and_get_subgraphs(lg, nest):
    graph = lg.graph("a>s", s=nest(lg.graph("i>j")))
    assert {"a", "s:i", "s:j"} <= set(graph.get_graph(xray=True).nodes)
    assert "s" in graph.get_graph().nodes
    assert [name for name, _ in graph.get_subgraphs()] == ["s"]


def test_a_child_that_is_given_the_nodes_config_streams_values(lg):
    child, chunks = lg.graph("i"), []

    def node(state, config):
        chunks.extend([list(child.stream(state, config)), list(child.stream(state))])

    lg.graph("a", a=node).invoke({"log": []})
    assert chunks == [[{"log": []}, {"log": ["i"]}], [{"i": {"log": ["i"]}}]]
