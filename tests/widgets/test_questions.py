"""The form for a question, and the marks of a step that has not finished, on both runtimes."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest

import lgkit
from lgkit.debugger._capture.answer_uses import uses_as_bool
from lgkit.types import interrupt
from tests.widgets.test_controls import Browser


class Refund(TypedDict, total=False):
    approved: bool
    count: int
    log: Annotated[list, operator.add]


def side_by_side(rt, **nodes):
    builder = rt.StateGraph(Refund)
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge("__start__", name)
    return builder.compile()


def signs(browser):
    names, marks = browser.controls.scene.picture.names, browser.view["marks"]
    return {names[id]: mark["before"].strip() for id, mark in marks.items() if "before" in mark}


def asked(browser):
    return {question["text"]: question for question in browser.view["questions"].values()}


def answer(browser, about, text):
    question = asked(browser)[about]
    view = browser.move("answer", at=question["at"], id=question["id"], text=text)
    assert "refusal" not in view
    return view


def test_only_the_node_that_raised_is_marked_as_failed(rt, tmp_path):
    dbg = lgkit.debug(side_by_side(rt, a=lambda s: {"count": 1}, b=lambda s: 1 / 0), {})
    dbg.run()
    dbg.save(tmp_path / "run.lgkit")
    for browser in map(Browser, (dbg, lgkit.load(tmp_path / "run.lgkit"))):
        assert browser.view["branches"][0]["ahead"] == "✗ b failed"
        assert signs(browser) == {"a": "✓", "b": "✗"}


def test_a_node_that_was_cancelled_has_not_failed(real):
    async def slow(state):
        await asyncio.Event().wait()

    async def bad(state):
        raise ValueError("no")

    browser = Browser(lgkit.debug(side_by_side(real, slow=slow, bad=bad), {}))
    view = browser.move("step")
    assert (view["branches"][0]["ahead"], view["status"]["details"][0]) == ("✗ bad failed", "bad")
    assert signs(browser) == {"slow": "▸", "bad": "✗"}


def test_only_the_node_that_asks_is_marked_as_asking(rt):
    graph = side_by_side(rt, a=lambda s: {"count": 1}, b=lambda s: {"log": [rt.interrupt("ok?")]})
    browser = Browser(lgkit.debug(graph, {}))
    assert browser.move("step")["branches"][0]["ahead"] == "? b asks"
    assert signs(browser) == {"a": "✓", "b": "?"}
    answer(browser, "ok?", "yes")
    assert browser.move("back")["status"]["details"][0] == "waiting for an answer: b"
    assert signs(browser) == {"a": "▸", "b": "?"}


@pytest.mark.parametrize("nested", [False, True])
def test_text_in_place_of_a_bool_is_warned_of_before_it_is_sent(rt, nested):
    graph = side_by_side(rt, ask=lambda s: {"approved": rt.interrupt("是否退款 899 元？")})
    browser = Browser(lgkit.debug(side_by_side(rt, inner=graph) if nested else graph, {}))
    [question] = browser.move("run")["questions"].values()
    assert question["bool_first"]

    def reading(text):
        found = browser.choose("read", id=question["id"], text=text, serial=1)["reading"]
        return found["text"], found.get("warn", False)

    warning = 'Will be sent as the text "算了", which counts as true. For False, press No.'
    assert reading("算了") == (warning, True)
    assert reading("false") == ("Will be sent as the bool False.", False)
    assert "never closed" in reading("[1")[0]
    answer(browser, question["text"], "否")
    assert browser.debugger.state["approved"] == "否"


def test_a_word_of_refusal_is_warned_of_whatever_the_code_does(rt):
    browser = Browser(lgkit.debug(side_by_side(rt, a=lambda s: {"log": [rt.interrupt("?")]}), {}))
    [question] = browser.move("run")["questions"].values()
    texts = ["否", " No. ", "ｎｏ", "blue", "3"]
    readings = [browser.choose("read", id=question["id"], text=t, serial=1) for t in texts]
    assert ["warn" in view["reading"] for view in readings] == [True, True, True, False, False]
    assert "bool_first" not in question


def checked(state):
    if not interrupt("ok?"):
        return {}
    return {"count": 1}


def kept_and_checked(state):
    ok = interrupt("ok?")
    return {"log": [f"{ok}"], "count": 1 if ok else 0}


def compared(state):
    reply = interrupt("ok?")
    return {"approved": True} if reply and reply.lower() == "yes" else {}


def checked_for_being_empty(state):
    name = interrupt("Name?")
    return {"log": [name.title()]} if name else {}


@pytest.mark.parametrize(
    ("node", "verdicts"),
    [
        (checked, [True]),
        (kept_and_checked, [True]),
        (lambda s: {"approved": interrupt("?"), "count": interrupt("?")}, [True, False]),
        (lambda s: {"approved": interrupt("?") == "yes"}, [False]),
        (compared, [False]),
        (checked_for_being_empty, [False]),
        (eval("lambda s: bool(interrupt('no source'))"), []),
    ],
)
def test_the_code_shows_where_a_bool_is_wanted(node, verdicts):
    assert list(uses_as_bool(node, frozenset({"approved"}))) == verdicts


@pytest.mark.parametrize("where", ["root", "subgraph", "inside", "loaded"])
def test_an_answer_that_made_the_node_fail_is_asked_for_again(rt, where, tmp_path):
    graph = side_by_side(rt, ask=lambda s: {"count": int(rt.interrupt("How many?"))})
    graph = side_by_side(rt, inner=graph) if where in ("subgraph", "inside") else graph
    browser = Browser(lgkit.debug(graph, {}))
    if where == "inside":
        browser.move("into")
    browser.move("run")
    for word in ("three", "三"):
        assert answer(browser, "How many?", word)["status"]["kind"] == "failed"
        if where == "loaded":
            browser.debugger.save(tmp_path / "run.lgkit")
            browser = Browser(lgkit.load(tmp_path / "run.lgkit", graph))
        assert asked(browser)["How many?"]["answered"] == f'It failed after the answer "{word}".'
        assert all("give another" in failure["hint"] for failure in browser.view["failures"])
    answer(browser, "How many?", "3")
    assert browser.debugger.state["count"] == 3


@pytest.mark.parametrize("order", ["ab", "ba", "aba"])
def test_a_bad_answer_among_parallel_questions_is_the_one_that_is_replaced(rt, order):
    graph = side_by_side(
        rt,
        a=lambda s: {"count": int(rt.interrupt("a"))},
        b=lambda s: {"log": [rt.interrupt("b")]},
    )
    browser = Browser(lgkit.debug(graph, {}))
    browser.move("run")
    for name in order:
        if name in asked(browser):
            answer(browser, name, "three")
    answer(browser, "a", "3")
    if "b" in asked(browser):
        answer(browser, "b", "three")
    assert browser.debugger.state == {"count": 3, "log": ["three"]}


@pytest.mark.parametrize("where", ["root", "subgraph", "inside", "stored"])
def test_a_rewound_question_shows_its_branchs_answer(rt, where):
    graph = side_by_side(rt, ask=lambda s: {"log": [rt.interrupt("Colour?")]})
    graph = side_by_side(rt, inner=graph) if where in ("subgraph", "inside") else graph
    if where == "stored":
        saver, config = rt.InMemorySaver(), {"configurable": {"thread_id": "1"}}
        app = graph.builder.compile(checkpointer=saver)
        app.invoke({"count": 0}, config)
        app.invoke(rt.Command(resume="red"), config)
        dbg = lgkit.load(saver, graph)
    else:
        dbg = lgkit.debug(graph, {})
        dbg.run()
        dbg.resume("red")
    if where == "inside":
        dbg.browse()
    browser = Browser(dbg)
    browser.move("start")
    assert asked(browser)["Colour?"]["answered"] == 'On this branch the answer was "red".'
    answer(browser, "Colour?", "blue")
    browser.move("start")
    assert asked(browser)["Colour?"]["answered"] == 'On this branch the answer was "blue".'


def test_a_question_keeps_its_draft_when_a_parallel_one_is_answered(rt):
    ask = lambda s: {"log": [rt.interrupt("Same?")]}  # noqa: E731
    browser = Browser(lgkit.debug(side_by_side(rt, a=ask, b=ask), {}))
    assert browser.move("run")["branches"][0]["ahead"] == "? a, b ask"
    for _ in ("at the tip", "rewound"):
        first, second = browser.view["questions"].values()
        assert first["key"] != second["key"]
        [left] = browser.move("answer", at=0, id=first["id"], text="one")["questions"].values()
        assert left["key"] == second["key"]
        browser.move("answer", at=0, id=left["id"], text="two")
        shown = [each["answered"][-6:] for each in browser.move("back")["questions"].values()]
        assert shown == ['"one".', '"two".']


def test_an_earlier_answer_that_made_the_node_fail_can_be_changed(rt):
    def ask(state):
        count, name = rt.interrupt("How many?"), rt.interrupt("Name?")
        return {"count": int(count), "log": [name]}

    browser = Browser(lgkit.debug(side_by_side(rt, ask=ask), {}))
    browser.move("run")
    answer(browser, "How many?", "three")
    answer(browser, "Name?", "Li")
    assert "fork with no edit and press Step" in asked(browser)["Name?"]["answered"]
    browser.move("fork", at=0, name="", text="")
    browser.move("step")
    answer(browser, "How many?", "3")
    answer(browser, "Name?", "Li")
    assert browser.debugger.state == {"count": 3, "log": ["Li"]}
