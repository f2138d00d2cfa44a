"""Targets are read from code that has no source file."""

import argparse
import asyncio
import dataclasses
import functools
import inspect
import random
from enum import Enum

import pytest
from langchain_core.runnables import RunnableLambda

from lgkit._analysis.routes import Routes, conduct_of, router_choice
from lgkit._engine.program import NodeSpec, RouterSpec
from lgkit.constants import END
from lgkit.graph import StateGraph
from lgkit.types import Command, Send


class Step(str, Enum):  # noqa: UP042 - its str() is not its value
    A = "a"
    B = "b"


def define(source):
    scope = {"END": END, "Send": Send, "Command": Command, "Step": Step, "random": random}
    scope |= {"functools": functools, "RunnableLambda": RunnableLambda, "TABLE": {1: "a", 2: "b"}}
    exec(source.replace("; ", "\n"), scope)
    return scope["f"]


def found(choice):
    return " ".join([*choice.labels, "?"] if choice.open else choice.labels).replace(END, "END")


ROUTERS = [
    ("f = lambda s: 'a' if s['b'] == 'c' else END", "END a"),
    ("f = lambda s: s['x'] or '查询'", "查询 ?"),
    ("def f(s):;  if s.x: return 'a';  elif s.y: return 'b';  raise ValueError('c')", "a b"),
    ("def f(s):;  to = None;  if s: to = 'a';  else: to = 'b';  print('c');  return to", "a b"),
    ("def f(s):;  to = 'a';  for m in s:;   if m: return to;   to = 'b';  return END", "END a b"),
    ("def f(s):;  try: return 'a' if g(s) else 'b';  except KeyError as e: return 'c'", "a b c"),
    ("def f(s):;  with open('c') as h:;   if h: return 'a';  return 'b'", "a b"),
    ("def f(s):;  match s['x']:;   case 'c' | 'd': return 'a';   case [_, _]: return 'b'", "a b"),
    ("async def f(s):;  return 'a' if await g(s, k='c') else 'b'", "a b"),
    ("async def g(s): return 'a'; async def f(s): return await g(s)", "a"),
    ("def f(s):;  x = 'tmp';  x = 'a';  return x", "a"),
    ("def f(s):;  x = 'tmp';  if s: x = 'a';  else: x = 'b';  print(x);  return x", "a b"),
    ("def f(s):;  x = 'a';  if s: x = 'b';  print(x);  return x", "a b"),
    ("def f(s):;  x = 'a';  if s: return x;  x = 'tmp';  print(x);  return 'b'", "a b"),
    ("def f(s, x='tmp'):;  x = 'a';  return x", "a"),
    ("def f(s):;  x = 'tmp';  x = s['next'];  return x", "?"),
    ("def f(s):;  x = 'tmp';  try: x = TABLE[g()];  except E: x = 'c';  return x", "a b c"),
    ("def f(s):;  x = 'tmp';  x = 'a';  try: x = TABLE[g()];  except E: pass;  return x", "a b"),
    ("def f(s):;  try:;   x = 'a';   g();   x = 'b';  except E: return x;  return 'c'", "a c"),
    ("def f(s):;  x = 'tmp';  while True:;   x = 'a';   if g(): break;  return x", "a"),
    ("def f(s):;  x = y = 'a';  for m in s:;   y = x;   x = 'b';  return y", "a b"),
    ("def f(s):;  x = 'tmp';  x = 'a';  print([x for m in s]);  return x", "a"),
    ("def f(s):;  x = 'a';  print([x for x in ('tmp', 'c')]);  return x", "a"),
    ("f = lambda s: ['a', 'b'] if s else ['c', 'd', 'e']", "a b c d e"),
    ("def f(s):;  to = [];  if s: to.append('a');  to += ['b'];  return to or END", "END a b"),
    ("f = lambda s: [Send('a', {'b': x}) for x in s['c'] if x]", "a"),
    ("f = lambda s: [Send(node=n, arg=s) for n in ('a', 'b')] + ['c']", "a b c"),
    ("f = lambda s: list(Send('a', x) for x in s)", "?"),
    ("f = lambda s: TABLE[s['n']]", "a b"),
    ("f = lambda s: TABLE.get(s['n'], END)", "END a b"),
    ("f = lambda s: {'x': 'a', 'y': 'b'}.get(s['n'], 'c')", "a b c"),
    ("def f(s):;  plan = {'to': 'a', 'why': 'b'};  return plan['to']", "a"),
    ("f = lambda s: Step.A if s else Step.B.value", "a b"),
    ("f = lambda s: random.choice(['a', 'b'])", "a b"),
    ("f = (lambda to: lambda s: to)('a')", "a"),
    ("f = lambda s, to='a', *, other='b': to if s else other", "a b"),
    ("f = functools.partial(lambda s, to: to, to='a')", "a"),
    ("g = lambda ok, yes, no: yes if ok else no; f = lambda s: g(s, 'a', no='b')", "a b"),
    ("def f(s):;  def g(): return to;  to = 'a';  return g()", "a"),
    ("def f(s): return f(s[1:]) if s else 'a'", "a ?"),
    (
        "class R:;  to = 'a';  g = lambda r: r.to;  __call__ = lambda r, s: r.g(); f = R()",
        "a",
    ),
    ("f = functools.cache(lambda s: 'a')", "a"),
    ("f = RunnableLambda(lambda s: 'a')", "a"),
    ("f = lambda s: END if s['done'] else s['next']", "END ?"),
    ("f = lambda s: f'step_{s}'", "?"),
    ("f = lambda s: 'step_' + s['n']", "?"),
    ("f = lambda s: 'A'.lower()", "?"),
    ("def f(s):;  to, why = s['x'];  return to", "?"),
    ("f = lambda s: not_defined_yet(s)", "?"),
    ("later = []; f = lambda s: later[0]", "?"),
    ("class R:;  to = property(lambda r: 1 / 0); r = R(); f = lambda s: r.to", "?"),
    ("import operator; f = operator.itemgetter('next')", "?"),
]

NODES = [
    ("f = lambda s: {'goto': 'a'}", ""),
    ("f = lambda s: Command(update={'b': 'c'})", ""),
    ("f = lambda s: Command(update={'b': 'c'}, goto='a' if s else END)", "END a"),
    ("def f(s):;  to = 'a' if s else 'b';  return [Command(goto=to), Command(goto='c')]", "a b c"),
    ("f = lambda s: Command(goto=[Send('a', x) for x in s])", "a"),
    ("import lgkit.types as t; f = lambda s: t.Command(goto='a')", "a"),
    ("def f(s):;  from lgkit.types import Command;  return Command(goto='a')", "a"),
    ("go = lambda to: Command(goto=to); f = lambda s: go('a') if s else go('b')", "a b"),
    ("f = lambda s: Command(goto='a', graph=Command.PARENT)", ""),
    ("def f(s):;  x = 'tmp';  x = 'a';  return Command(goto=x)", "a"),
    ("f = lambda s: Command(goto=s['next'])", "?"),
    ("f = lambda s: Command(**s['how'])", "?"),
]


@pytest.mark.parametrize(("source", "targets"), ROUTERS)
def test_router(source, targets):
    assert found(router_choice(RouterSpec("n", "f", define(source)))) == targets


@pytest.mark.parametrize(("source", "targets"), NODES)
def test_goto(source, targets):
    assert found(conduct_of(NodeSpec("n", define(source))).goto) == targets


def test_any_function_can_be_read():
    modules = [argparse, asyncio.tasks, dataclasses, inspect]
    functions = [f for m in modules for _, f in inspect.getmembers(m, inspect.isfunction)]
    assert len(functions) > 100
    for function in functions:
        assert not conduct_of(NodeSpec("n", function)).goto.labels


def problems(source, path_map=None):
    builder = StateGraph(dict).add_node("a", print).set_entry_point("a")
    found = builder.add_conditional_edges("a", define(source), path_map).check()
    return [problem.message.partition(",")[0] for problem in found]


def test_a_name_that_is_always_overwritten_is_no_missing_node():
    assert problems("def f(s):;  x = 'tmp';  x = END;  return x") == []


def test_only_a_declared_name_is_missing_for_certain():
    source = "f = lambda s: 'tmp' if s else END"
    assert problems(source) == ["'a' may lead to 'tmp'"]
    assert problems(source, ["tmp", END]) == ["'a' leads to 'tmp'"]


def test_on_a_python_that_is_not_known_nothing_is_guessed(monkeypatch):
    monkeypatch.setattr("lgkit._analysis.bytecode.reader.IS_KNOWN_PYTHON", False)
    builder = StateGraph(dict).add_node("a", define("f = lambda s: Command(goto='b')"))
    builder.add_node("b", define("f = lambda s: {}")).add_edge("__start__", "a")
    builder.add_conditional_edges("b", define("f = lambda s: 'a'"))
    routes = Routes(builder.compile()._blueprint)
    assert [found(choice) for node in "ab" for choice in routes.choices[node]] == ["?", "?"]
    assert routes.conduct["b"].opaque
