"""A function that is defined again is run, or the debugger says that it is not."""

import pytest

from lgkit._redefinitions import redefinitions
from lgkit.debugger import Debugger
from tests.debugger.conftest import runtime
from tests.debugger.graphs import END, cell, chain, line, logs

HELPERS = """
import functools
from functools import partial, wraps
from langchain_core.runnables import RunnableLambda

def retry(f):
    @wraps(f)
    def wrapper(s):
        ran.append("wrapper")
        return f(s)
    return wrapper

def bare(f):
    def inner(s):
        ran.append("wrapper")
        return f(s)
    return inner

def waits(f):
    async def waiting(s):
        return await f(s)
    return waiting

def remembers(f):
    results = {}
    def cached(s):
        if 0 not in results:
            results[0] = f(s)
        return results[0]
    return cached

class Holder:
    def __init__(self, f): self.f = f
    def __call__(self, s): return self.run(s)
    def run(self, s): return self.helper(s)
    def helper(self, s): return self.f(s)
    def other(self, s): return {"n": 1}

def through(graph):
    global hidden
    hidden = graph
    return lambda s: call_hidden(s)

def call_hidden(s): return hidden.invoke(s)
"""
N = "def n(s): return {{'n': {}}}"


def notebook(rt, definition=N):
    code = cell(HELPERS)
    code["sub"] = lambda action: line(rt, inner=action)
    other = runtime("langgraph" if rt.name == "lgkit" else "lgkit")
    code["foreign"] = lambda action: line(other, inner=action)
    return cell(definition.format(1), code)


def again(dbg):
    dbg.goto(0)
    assert dbg.run().status == "done", dbg.error
    return dbg.state["n"]


def started(rt, code, action):
    cell(f"action = {action}", code)
    dbg = Debugger(line(rt, node=code["action"]), {"n": 0})
    assert again(dbg) == 1
    return dbg


@pytest.mark.parametrize(
    ("action", "definition"),
    [
        ("retry(n)", N),
        ("bare(n)", N),
        ("retry(bare(n))", N),
        ("n", "@retry\n" + N),
        ("n", "@bare\n" + N),
        ("retry(n)", "@bare\n" + N),
        ("partial(n)", N),
        ("partial(lambda s, f: f(s), f=n)", N),
        ("(lambda f: lambda s: f(s))(n)", N),
        ("lambda s, f=n: f(s)", N),
        ("lambda s: n(s)", N),
        ("RunnableLambda(n)", N),
        ("RunnableLambda(retry(n)).with_retry()", N),
        ("RunnableLambda(dict) | n", N),
        ("RunnableLambda(dict).with_fallbacks([RunnableLambda(dict)]) | bare(n)", N),
        ("n", "async " + N),
        ("waits(n)", "async " + N),
        ("RunnableLambda(n)", "async " + N),
        ("sub(retry(n))", N),
        ("through(sub(bare(n)))", N),
        ("sub(sub(n))", N),
        ("foreign(n)", N),
        ("foreign(sub(retry(n)))", N),
        ("sub(foreign(RunnableLambda(n)))", N),
        ("through(foreign(n))", N),
    ],
)
def test_the_new_function_runs(rt, capsys, action, definition):
    code = notebook(rt, definition)
    dbg = started(rt, code, action)
    wrappers = list(code["ran"])
    for number in (2, 3):
        cell(definition.format(number), code)
        code["ran"].clear()
        assert (again(dbg), code["ran"]) == (number, wrappers)
        said = capsys.readouterr().out
        assert said.count("now runs the new n()") == (action != "lambda s: n(s)")
        assert "still" not in said
    cell(definition.format(3), code)
    assert (again(dbg), len(dbg.branches), capsys.readouterr().out) == (3, 3, "")


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("Holder(n)", "an object of type Holder"),
        ("Holder(n).run", "an object of type Holder"),
        ("remembers(n)", "results that the old one gave"),
        ("[kept := retry(n), lambda s: kept(s)][1]", "a global variable"),
        ("[kept := {'a': n}, lambda s: kept['a'](s)][1]", "a global variable"),
        ("[kept := Holder(n), lambda s: kept.run(s)][1]", "a global variable"),
    ],
)
def test_old_code_is_owned_up_to_and_the_remedy_works(rt, capsys, action, reason):
    code = notebook(rt)
    dbg = started(rt, code, action)
    cell(N.format(2), code)
    assert again(dbg) == again(dbg) == 1
    (said,) = capsys.readouterr().out.splitlines()
    assert said.startswith("Node 'node' still runs the old n(), because")
    assert reason in said
    dbg.use(line(rt, node=cell(f"action = {action}", code)["action"]))
    assert (again(dbg), capsys.readouterr().out) == (2, "")


@pytest.mark.parametrize(
    ("definition", "action", "name"),
    [
        ("class A:\n def __call__(self, s): return {{'n': {}}}", "A()", "A.__call__"),
        ("class A:\n def f(a, s): return a.g()\n def g(a): return {{'n': {}}}", "A().f", "A.g"),
        ("def make():\n def f(s): return {{'n': {}}}\n return f", "make()", "make.f"),
    ],
)
def test_a_changed_class_or_factory_is_owned_up_to(rt, capsys, definition, action, name):
    code = notebook(rt, definition)
    dbg = started(rt, code, action)
    cell(definition.format(1), code)
    assert (again(dbg), capsys.readouterr().out) == (1, "")
    cell(definition.format(2), code)
    assert again(dbg) == 1
    assert f"still runs the old {name}()" in capsys.readouterr().out
    dbg.use(line(rt, node=eval(action, code)))
    assert (again(dbg), capsys.readouterr().out) == (2, "")


@pytest.mark.parametrize("action", ["n", "partial(n)", "RunnableLambda(n)"])
@pytest.mark.parametrize(("definition", "value"), [(N, 1), (N, 2), ("@retry\n" + N, 2)])
def test_a_decorator_that_is_gone_is_owned_up_to(rt, capsys, action, definition, value):
    code = notebook(rt, "@bare\n" + N)
    dbg = started(rt, code, action)
    cell(definition.format(value), code)
    assert again(dbg) == 1
    assert "still runs the old n(), because it is inside a decorator" in capsys.readouterr().out


def test_a_decorator_with_new_arguments_takes_the_place_of_the_old(rt):
    times = "def times(k): return lambda f: lambda s: {{'n': k * f(s)['n']}}\n"
    code = notebook(rt, times + "@times(1)\n" + N)
    dbg = started(rt, code, "n")
    cell("@times(5)\n" + N.format(2), code)
    assert again(dbg) == 10


def test_a_wrapper_is_not_given_an_async_function_in_place_of_a_plain_one(rt, capsys):
    code = notebook(rt)
    dbg = started(rt, code, "retry(n)")
    cell("async " + N.format(2), code)
    assert again(dbg) == 1
    assert "only one of the two is async" in capsys.readouterr().out


def test_a_method_that_never_runs_the_function_is_not_blamed(rt, capsys):
    code = notebook(rt)
    dbg = started(rt, code, "Holder(n).other")
    cell(N.format(2), code)
    assert (again(dbg), capsys.readouterr().out) == (1, "")


@pytest.mark.parametrize("action", ["n", "lambda s: n(s)"])
def test_a_new_function_may_call_the_old_one_on_purpose(rt, capsys, action):
    code = notebook(rt)
    dbg = started(rt, code, action)
    cell("first = n\ndef n(s): return {'n': first(s)['n'] + 10}", code)
    assert again(dbg) == 11
    assert "still" not in capsys.readouterr().out


@pytest.mark.parametrize("router", ["retry(route)", "bare(route)", "RunnableLambda(route)"])
def test_a_wrapped_router_is_renewed(rt, capsys, router):
    code = cell("def route(s): return '__end__'", notebook(rt))
    builder = chain(rt, a=logs("a")).add_node("b", code["n"])
    dbg = Debugger(builder.add_conditional_edges("a", eval(router, code), ["b", END]), {"n": 0})
    assert again(dbg) == 0
    cell("def route(s): return 'b'", code)
    assert again(dbg) == 1
    assert "The router of 'a' now runs the new route()" in capsys.readouterr().out


def test_the_users_wrapper_is_left_as_it_was(rt):
    code = notebook(rt)
    dbg = started(rt, code, "retry(n)")
    cell(N.format(2), code)
    assert (again(dbg), code["action"]({})) == (2, {"n": 1})
    assert [found.name for found in redefinitions(code["action"])] == ["n"]


@pytest.mark.parametrize("action", ["n", "sub(n)"])
def test_a_function_may_change_its_parameters_and_become_async_and_plain_again(rt, action):
    code = notebook(rt)
    dbg = started(rt, code, action)
    cell("def n(s, config): return {'n': 2 * bool(config['configurable']['thread_id'])}", code)
    assert again(dbg) == 2
    cell("async def n(s, writer): return {'n': 3 * callable(writer)}", code)
    assert again(dbg) == 3
    cell(N.format(4), code)
    assert again(dbg) == 4


@pytest.mark.parametrize("new", ["def route(s, config)", "async def route(s)"])
def test_a_router_may_change_its_parameters_or_become_async(rt, new):
    code = cell("def route(s): return '__end__'", notebook(rt))
    builder = chain(rt, a=logs("a")).add_node("b", code["n"])
    dbg = Debugger(builder.add_conditional_edges("a", code["route"], ["b", END]), {"n": 0})
    assert again(dbg) == 0
    cell(f"{new}: return 'b'", code)
    assert again(dbg) == 1


@pytest.mark.parametrize("action", ["n", "retry(n)", "sub(n)", "foreign(n)", "through(sub(n))"])
def test_a_graph_that_is_built_again_with_the_reloaded_function_forks_nothing(rt, action):
    code = notebook(rt)
    dbg = started(rt, code, action)
    cell(N.format(2), code)
    assert again(dbg) == 2
    dbg.use(line(rt, node=eval(action, code)))
    assert (again(dbg), len(dbg.branches)) == (2, 2)
