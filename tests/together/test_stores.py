"""Either runtime's stores serve the other's graphs, and so do its caches."""

import asyncio
import copy
import operator
import pickle
import subprocess
import sys
from functools import partial
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from deepagents.backends import StoreBackend
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.store import base as theirs

from lgkit.cache.memory import InMemoryCache
from lgkit.cache.sqlite import SqliteCache
from lgkit.store import base as ours
from lgkit.store.memory import InMemoryStore
from lgkit.store.postgres import AsyncPostgresStore, PostgresStore
from lgkit.store.sqlite import AsyncSqliteStore, SqliteStore
from tests.compat.runtimes import Api
from tests.storage.conftest import postgres, postgres_server  # noqa: F401

NS = ("users", "1")  # deepagents allows only ASCII in a namespace.
THREAD = {"configurable": {"thread_id": "t"}}
LGKIT, LANGGRAPH = Api("lgkit"), Api("langgraph")
STORES = [InMemoryStore, SqliteStore, AsyncSqliteStore, PostgresStore, AsyncPostgresStore]
BOTH_WAYS = pytest.mark.parametrize("awaited", [False, True], ids=["sync", "async"])
BOTH_BASES = pytest.mark.parametrize(
    "base", [ours.BaseStore, theirs.BaseStore], ids=["lgkit", "langgraph"]
)


class State(TypedDict):
    log: Annotated[list, operator.add]


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def calling(*calls):
    """Return a model that makes these calls of tools, one in each turn."""
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(n)}])
        for n, (name, args) in enumerate(calls)
    ]
    return Model(messages=iter([*turns, AIMessage("done")]))


def run(graph, input, awaited, config=None):
    return asyncio.run(graph.ainvoke(input, config)) if awaited else graph.invoke(input, config)


def tool_results(agent, awaited):
    messages = run(agent, {"messages": [HumanMessage("go")]}, awaited)["messages"]
    return [message.content for message in messages if message.type == "tool"]


def chain(api, *nodes):
    builder = api.module("graph").StateGraph(State).add_sequence(nodes)
    return builder.set_entry_point(nodes[0].__name__)


@pytest.fixture(params=STORES, ids=lambda kind: kind.__name__)
def store(request):
    if request.param is InMemoryStore:
        yield InMemoryStore()
    else:
        remote = "Postgres" in request.param.__name__
        with request.param(request.getfixturevalue("postgres").url if remote else ":memory:") as s:
            yield s


@pytest.fixture(params=["memory", "sqlite"])
def their_store(request):
    if request.param == "memory":
        yield LANGGRAPH.module("store.memory").InMemoryStore()
    else:
        with LANGGRAPH.module("store.sqlite").SqliteStore.from_conn_string(":memory:") as store:
            store.setup()
            yield store


def tools_that_reach(api, base):
    """Return a tool for each way of reaching the store, and the calls that use them in turn."""
    injected = api.module("prebuilt").InjectedStore

    @tool
    def save(text: str, runtime: ToolRuntime):
        """Save a note."""
        runtime.store.put(NS, "note", {"text": text})
        return "saved"

    @tool
    def load(store: Annotated[base, injected]):
        """Load the note."""
        return store.get(NS, "note").value["text"]

    @tool
    def find():
        """Find the notes."""
        return api.module("config").get_store().search(NS[:1])[0].key

    return [save, load, find], calling(("save", {"text": "绿茶"}), ("load", {}), ("find", {}))


@BOTH_WAYS
@BOTH_BASES
def test_the_tools_of_an_agent_reach_our_store(store, base, awaited):
    tools, model = tools_that_reach(LANGGRAPH, base)
    agent = create_agent(model, tools, store=store)
    assert tool_results(agent, awaited) == ["saved", "绿茶", "note"]
    assert store.get(NS, "note").value == {"text": "绿茶"}


@BOTH_WAYS
@BOTH_BASES
@pytest.mark.parametrize("maker", ["lgkit", "langgraph"])
def test_the_tools_of_our_agent_reach_either_store(maker, base, awaited):
    tools, model = tools_that_reach(LGKIT, base)
    store = Api(maker).module("store.memory").InMemoryStore()
    agent = LGKIT.module("prebuilt").create_react_agent(model, tools, store=store)
    assert tool_results(agent, awaited) == ["saved", "绿茶", "note"]


def use_in_nodes(api, store, base, awaited):
    def plain(state, store):
        store.put(NS, "note", {"text": "绿茶"})

    def annotated(state, *, store: base):
        return {"log": [store.get(NS, "note").value]}

    def optional(state, store: base | None = None):
        return {"log": store.list_namespaces()}

    def through_runtime(state, runtime):
        return {"log": [runtime.store is api.module("config").get_store() is store]}

    graph = chain(api, plain, annotated, optional, through_runtime).compile(store=store)
    assert run(graph, {"log": []}, awaited)["log"] == [{"text": "绿茶"}, NS, True]


@BOTH_WAYS
def test_their_nodes_reach_our_store(store, awaited):
    use_in_nodes(LANGGRAPH, store, theirs.BaseStore, awaited)


def test_their_nodes_take_our_annotations_for_the_writer_and_the_runtime():
    def node(state, writer: LGKIT.StreamWriter, runtime: LGKIT.Runtime):
        writer(runtime.store)

    graph = chain(LANGGRAPH, node).compile(store=(store := InMemoryStore()))
    assert list(graph.stream({"log": []}, stream_mode="custom")) == [store]


@BOTH_WAYS
@BOTH_BASES
def test_our_nodes_reach_their_store(their_store, base, awaited):
    use_in_nodes(LGKIT, their_store, base, awaited)


@BOTH_WAYS
def test_a_deep_agent_keeps_its_files_in_our_store(store, awaited):
    def work(store):
        path = "/notes/茶 100%.md"
        model = calling(
            ("write_file", {"file_path": path, "content": "绿茶"}),
            ("write_file", {"file_path": "/old/a.txt", "content": "old"}),
            ("edit_file", {"file_path": path, "old_string": "绿", "new_string": "红"}),
            ("read_file", {"file_path": path}),
            ("grep", {"pattern": "红"}),
            ("delete", {"file_path": "/old"}),
            ("ls", {"path": "/"}),
        )
        backend = StoreBackend(namespace=lambda runtime: NS)
        results = tool_results(create_deep_agent(model, backend=backend, store=store), awaited)
        return results, {item.key: item.value["content"] for item in store.search(NS)}

    results, files = work(store)
    assert files == {"/notes/茶 100%.md": "红茶"}
    assert results == work(LANGGRAPH.module("store.memory").InMemoryStore())[0]


@BOTH_WAYS
def test_a_batch_takes_their_operations(store, awaited):
    def batch(*ops):
        return asyncio.run(store.abatch(ops)) if awaited else store.batch(ops)

    batch(theirs.PutOp(NS, "a", {"n": 1}), theirs.PutOp(("other",), "b", {"n": 2}))
    item, found, listed, _ = batch(
        theirs.GetOp(NS, "a"),
        theirs.SearchOp((), {"n": 2}),
        theirs.ListNamespacesOp((theirs.MatchCondition("suffix", ("1",)),)),
        theirs.PutOp(NS, "a", None),
    )
    assert (item.value, [each.key for each in found], listed) == ({"n": 1}, ["b"], [NS])
    assert store.get(NS, "a") is None


@pytest.mark.parametrize("name", ["GetOp", "SearchOp", "PutOp", "ListNamespacesOp"])
def test_a_store_of_your_own_can_tell_their_operations_apart(name):
    own, their = getattr(ours, name), getattr(theirs, name)
    assert (own._fields, own._field_defaults) == (their._fields, their._field_defaults)

    class Special(own): ...

    op = their(*own._fields)
    kinds = ours.GetOp, ours.SearchOp, ours.PutOp, ours.ListNamespacesOp, Special
    assert [kind for kind in kinds if isinstance(op, kind)] == [own]
    assert isinstance(op, ours.Op)
    assert pickle.loads(pickle.dumps(own(*op))) == op


def test_their_operations_are_embedded():
    store = InMemoryStore(index={"embed": lambda texts: [[t.count("茶"), 1] for t in texts]})
    store.batch([theirs.PutOp(NS, text, {"text": text}, ["text"]) for text in ("a", "茶")])
    ((best, _),) = store.batch([theirs.SearchOp(NS, query="茶")])
    assert (best.key, best.score) == ("茶", pytest.approx(1))


def test_their_word_for_no_ttl_means_the_default():
    InMemoryStore().put(NS, "a", {}, ttl=theirs.NOT_PROVIDED)
    with SqliteStore(":memory:", ttl={"default_ttl": 0}) as store:
        store.put(NS, "a", {}, ttl=theirs.NOT_PROVIDED)
        asyncio.run(store.aput(NS, "b", {}, ttl=theirs.NOT_PROVIDED))
        assert store.sweep_ttl() == 2


def test_a_store_of_your_own_passes_for_theirs_and_keeps_its_class():
    class Own(ours.BaseStore):
        batch = abatch = None

    store = Own()
    assert isinstance(store, theirs.BaseStore)
    assert store.__class__ is type(copy.copy(store)) is Own


def test_only_stores_pass_for_stores():
    assert not isinstance({}, ours.BaseStore | theirs.BaseStore)
    assert not isinstance(LANGGRAPH.module("store.memory").InMemoryStore(), InMemoryStore)


@pytest.mark.parametrize(("graphs", "stores"), [(LANGGRAPH, LGKIT), (LGKIT, LANGGRAPH)])
def test_an_item_can_be_kept_in_the_state(graphs, stores):
    def recall(state, store):
        return {"log": [store.get(NS, "a"), *store.search(NS)]}

    store = stores.module("store.memory").InMemoryStore()
    store.put(NS, "a", {"text": "绿茶"})
    saver = graphs.module("checkpoint.memory").InMemorySaver()
    graph = chain(graphs, recall).compile(store=store, checkpointer=saver)
    graph.invoke({"log": []}, THREAD)
    kept = graph.get_state(THREAD).values["log"]
    assert [(item.namespace, item.value) for item in kept] == [(NS, {"text": "绿茶"})] * 2


@pytest.mark.parametrize("first", ["lgkit", "langgraph"])
def test_either_may_be_imported_first(first):
    make = "from lgkit.store.sqlite import SqliteStore; store = SqliteStore(':memory:')\n"
    make += "store.put(('a',), 'k', {})\n"
    alone = "import sys; assert 'langgraph' not in sys.modules\n"
    load = "from langgraph.store.base import BaseStore\n"
    code = make + alone + load if first == "lgkit" else load + make
    subprocess.run([sys.executable, "-c", code + "assert isinstance(store, BaseStore)"], check=True)


@BOTH_WAYS
@pytest.mark.parametrize("kind", ["memory", "sqlite"])
@pytest.mark.parametrize(
    ("caches", "graphs"), [(LGKIT, LANGGRAPH), (LANGGRAPH, LGKIT)], ids=["ours", "theirs"]
)
def test_a_cache_serves_the_other_runtimes_graph(caches, graphs, kind, awaited, tmp_path):
    types, calls = graphs.module("types"), []

    def plan(state):
        calls.append("plan")
        update = {"log": types.Overwrite([AIMessage("绿茶", id="1")])}
        return types.Command(update=update, goto=[types.Send("work", {"n": 1}), "finish"])

    def work(state):
        calls.append("work")
        return {"log": [state["n"]]}

    builder = graphs.module("graph").StateGraph(State).set_entry_point("plan")
    for node in (plan, work):
        # LangGraph's default key is a pickle, which can differ for equal messages.
        builder.add_node(node, cache_policy=types.CachePolicy(key_func=repr, ttl=600))
    builder.add_node("finish", lambda state: {"log": ["finished"]})
    module, path = caches.module(f"cache.{kind}"), str(tmp_path / "cache.db")
    cache = module.InMemoryCache() if kind == "memory" else module.SqliteCache(path=path)
    graph = builder.compile(cache=cache)
    for _ in range(2):
        log = run(graph, {"log": ["old"]}, awaited)["log"]
        assert log == [AIMessage("绿茶", id="1"), "finished", 1]
    assert calls == ["plan", "work"]
    graph.clear_cache()
    run(graph, {"log": ["old"]}, awaited)
    assert calls == ["plan", "work"] * 2


@pytest.mark.parametrize("api", [LGKIT, LANGGRAPH], ids=["lgkit", "langgraph"])
@pytest.mark.parametrize(
    "make", [InMemoryCache, partial(SqliteCache, path=":memory:")], ids=["memory", "sqlite"]
)
def test_a_cache_takes_the_default_serializer_and_no_other(api, make):
    serializer = api.module("checkpoint.serde.jsonplus").JsonPlusSerializer
    cache, key = make(serde=serializer(pickle_fallback=True)), (NS, "k")
    cache.set({key: ({"绿茶"}, None)})
    assert cache.get([key]) == {key: {"绿茶"}}

    class Encrypting(serializer): ...

    with pytest.raises(TypeError, match="cannot use this Encrypting as its serde"):
        make(serde=Encrypting())
