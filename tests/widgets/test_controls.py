"""The panel's half in the kernel, driven with the messages that the browser sends."""

import json
import re
import subprocess
import sys
import threading
from uuid import uuid4

import pandas
import pytest
from pydantic import BaseModel, Field

import lgkit
from lgkit.widgets._assets import script
from lgkit.widgets._controls import Controls
from lgkit.widgets._json import difference
from lgkit.widgets._saved_view import saved_view
from tests.widgets import samples


class Browser:
    def __init__(self, debugger):
        self.debugger = debugger
        self._repainted = threading.Condition()
        self.controls = Controls(debugger, self._repaint)
        self.look()

    def _repaint(self, at_once):
        with self._repainted:
            self._repainted.notify_all()

    def look(self):
        self.view = self.controls.describe()
        return self.view

    def choose(self, do, **details):
        self.controls.handle({"do": do, **details})
        return self.look()

    def move(self, do, **details):
        ticket = uuid4().hex
        self.controls.handle({"do": do, "ticket": ticket, **details})
        with self._repainted:
            assert self._repainted.wait_for(lambda: ticket in self.look()["ended"], 60)
        return self.view

    def fork(self, text, name=""):
        at, place = self.view["cursor"]["at"], self.view["editor"].get("place")
        return self.move("fork", at=at, place=place, text=text, name=name)

    def place(self, key):
        return next(number for number, row in self.view["state"].items() if row["key"] == key)


def size(part):
    return len(json.dumps(part, allow_nan=False, ensure_ascii=False).encode())


def test_a_step_sends_only_what_changed():
    builder = samples.StateGraph(samples.Sum).add_edge("__start__", "talk").add_edge("talk", "talk")
    builder.add_node("talk", lambda s: {"messages": [("ai", "word " * 40)]})
    dbg = lgkit.debug(builder, {}, {"recursion_limit": 1000})
    dbg.run(max_steps=150)
    browser = Browser(dbg)
    before = browser.view
    patch = difference(before, browser.move("step"))
    assert list(patch["trees"][0]) == [151]
    assert "picture" not in patch
    assert size(patch) < 1500 < size(before) / 10
    assert browser.view["messages"]["hidden"] == 111
    assert browser.choose("earlier", part="messages")["messages"]["hidden"] == 71


def test_a_view_does_not_depend_on_the_way_to_it():
    dbg = lgkit.debug(samples.support(), samples.TICKET)
    dbg.run()
    dbg.resume(True)
    dbg.run()
    dbg.edit("messages[1].content", "Edited")
    browser = Browser(dbg)

    def shown(view):
        rows = [*view["messages"]["rows"].values(), *view["calls"]["rows"].values()]
        rows += view["state"].values()
        return [{k: v for k, v in row.items() if k not in ("place", "parts")} for row in rows]

    for at in (3, 4, 2, 3, 0, 4):
        assert shown(browser.move("goto", ref=at)) == shown(Browser(dbg).view)


class Awkward:
    def __eq__(self, other):
        raise TypeError("no ==")

    def __repr__(self):
        raise TypeError("no repr")


@pytest.mark.filterwarnings("ignore")
def test_any_state_is_described_briefly_as_json():
    cycle = []
    cycle.append(cycle)
    profile = {
        "text": "字" * 5_000_000,
        "frame": pandas.DataFrame({"a": range(100_000)}),
        "list": list(range(100_000)),
        "nan": float("nan"),
        "cycle": cycle,
        "awkward": Awkward(),
        "surrogate": "\ud800" * 100,
        "k" * 1_000_000: 1,
        (1, "a.b"): 2,
    }
    browser = Browser(
        lgkit.debug(samples.line(fill=lambda s: {"profile": profile}), {"profile": {}})
    )
    browser.move("step")
    for _ in range(2):
        for place in list(browser.view["state"]):
            browser.choose("open", place=place, count=50)
    for place in list(browser.view["state"]):
        assert size(browser.choose("edit", place=place)) < 100_000
    assert browser.view["state"][browser.place("list")]["more"] == 99_950


def test_a_change_deep_in_a_long_text_is_in_sight():
    graph = samples.line(add=lambda s: {"note": s["note"] + " THE END"})
    (row,) = Browser(lgkit.debug(graph, {"note": "a" * 200_000})).move("step")["diff"]["rows"]
    assert (row["before"], row["after"]) == ("…" + "a" * 30 + '"', "…" + "a" * 30 + ' THE END"')


def test_a_fork_sets_the_value_shown_in_spite_of_its_reducer():
    browser = Browser(lgkit.debug(samples.maths(), {"n": 1}))
    browser.move("step")
    assert browser.choose("edit", place=browser.place("log"))["editor"]["text"] == '["add"]'
    browser.fork("['add', 'mine']", " mine ")
    assert (browser.debugger.branch, browser.debugger.state["log"]) == ("mine", ["add", "mine"])


def test_a_chats_fork_form_offers_the_last_request():
    chat = [("user", "first"), ("ai", "one"), ("user", "第二"), ("ai", "two")]
    browser = Browser(lgkit.debug(samples.maths(), {"messages": chat}))
    assert browser.view["editor"]["text"] == "第二"
    browser.fork("third")
    contents = [message.content for message in browser.debugger.state["messages"]]
    assert contents == ["first", "one", "third", "two"]


def test_calls_keep_their_lines_and_belong_to_their_branch():
    def ask(state):
        samples.Model(reply="a\nb").invoke([("system", "Be\nbrief"), ("user", str(state["n"]))])
        samples.interrupt("Send it?")

    dbg = lgkit.debug(samples.line(ask=ask), {"n": 0})
    dbg.sweep({"one": {"n": 1}, "two": {"n": 2}})
    browser = Browser(dbg)
    [row] = browser.move("goto", ref="two")["calls"]["rows"].values()
    call = browser.choose("inspect", id=row["id"])["inspector"]
    assert row["gist"] == "a b"
    assert [part["text"] for part in call["opening"] + call["parts"]] == ["Be\nbrief", "2", "a\nb"]


def test_a_tables_columns_line_up_in_chinese():
    frame = pandas.DataFrame({"城市": ["北京", "Rome"], "n": [1, 22]})
    browser = Browser(lgkit.debug(samples.maths(), {"profile": frame}))
    place = browser.place("profile")
    whole = browser.choose("open", place=place, count=50)["state"][place]["whole"]
    assert whole.splitlines() == [
        "     城市   n",
        '0  "北京"   1',
        '1  "Rome"  22',
        "2 rows × 2 columns",
    ]


def test_a_past_built_step_by_step_is_the_one_read_from_the_start():
    dbg = lgkit.debug(samples.support(), samples.TICKET)
    dbg.run()
    dbg.resume(True)
    dbg.run()
    dbg.fork(2, {"answer": "Long enough to need no rewriting."})
    dbg.fork(1, {"amount": 5})
    dbg.run()
    pasts = {0: dbg._view(0).past()}
    for entry in dbg._view().entries[1:]:
        view = dbg._view(entry.number)
        pasts[entry.number] = view.past(pasts[entry.parent])
        assert pasts[entry.number] == view.past()
    assert all(pasts[dbg.at])
    assert pasts[2].edges - pasts[4].edges == {("refund", "rewrite")}


def test_a_fork_with_nothing_edited_adds_no_checkpoint():
    browser = Browser(lgkit.debug(samples.maths(), {"n": 1}))
    browser.fork(browser.view["editor"]["text"], "same")
    browser.choose("edit", place=None)
    browser.fork("", "none")
    assert browser.debugger.branches == {"main": 0, "same": 0, "none": 0}


def test_a_value_that_does_not_validate_says_why_and_leaves_no_branch():
    class Order(BaseModel):
        amount: int = Field(gt=0)

    browser = Browser(lgkit.debug(samples.line(Order, pay=lambda s: {}), {"amount": 5}))
    refusal = browser.fork("-1")["refusal"]
    assert (refusal["form"], refusal["text"]) == ("fork", "amount: Input should be greater than 0.")
    assert browser.debugger.branches == {"main": 0}
    assert "refusal" not in browser.move("step")


def test_an_answer_never_reaches_another_question():
    def ask(state):
        return {"log": [samples.interrupt("ok?")]}

    browser = Browser(lgkit.debug(samples.line(first=ask, second=ask), {}))
    question = browser.move("run")["questions"][0]
    browser.debugger.resume("from a cell")
    browser.debugger.run()
    view = browser.move("answer", at=question["at"], id=question["id"], value=True)
    assert "no longer" in view["refusal"]["text"]
    assert (browser.debugger.status, browser.debugger.state["log"]) == (
        "interrupted",
        ["from a cell"],
    )


def test_parallel_questions_are_answered_one_at_a_time():
    builder = samples.StateGraph(samples.Sum)
    for name in "ab":
        builder.add_node(name, lambda s, name=name: {"log": [(name, samples.interrupt(name))]})
        builder.add_edge("__start__", name)
    browser = Browser(lgkit.debug(builder, {}))
    browser.move("step")
    for text in ("{'to': 'b'}", "to a"):
        *_, question = browser.view["questions"].values()
        browser.move("answer", at=0, id=question["id"], text=text)
    assert browser.debugger.state["log"] == [("a", "to a"), ("b", {"to": "b"})]


def test_a_second_move_is_refused_while_a_node_runs():
    entered, gate = threading.Event(), threading.Event()

    def slow(state):
        entered.set()
        gate.wait(60)

    browser = Browser(lgkit.debug(samples.line(slow=slow, more=lambda s: {}), {"n": 0}))
    browser.choose("step")
    assert entered.wait(60)
    view = browser.move("step")
    gate.set()
    browser.debugger.wait()
    assert (view["can"], browser.debugger.at) == (["pause"], 1)
    assert "under way" in view["refusal"]["text"]


def test_an_unknown_ref_is_shown_and_raised_by_wait():
    browser = Browser(lgkit.debug(samples.maths(), {"n": 1}))
    assert "main" in browser.move("goto", ref="mian")["refusal"]["text"]
    with pytest.raises(Exception, match="mian"):
        browser.debugger.wait()


def test_a_name_that_moves_takes_its_lane_with_it():
    browser = Browser(lgkit.debug(samples.maths(), {"n": 1}))
    for text in ("2", "3"):
        browser.fork(text, "try")
    assert [row["lane"] for row in browser.view["trees"][0].values()] == ["main", "try~1", "try"]


def test_a_run_loaded_without_code_is_browsed_but_not_run(tmp_path):
    dbg = lgkit.debug(samples.maths(), {"n": 1})
    dbg.step()
    dbg.save(tmp_path / "run.lgkit")
    browser = Browser(lgkit.load(tmp_path / "run.lgkit"))
    assert "double" in browser.view["picture"]["svg"]
    assert browser.view["can"] == ["start", "back"]
    assert browser.move("back")["can"] == ["step", "run"]


def test_markup_stays_text_in_the_saved_view():
    browser = Browser(lgkit.debug(samples.marked_up(), {}))
    browser.debugger.fork(name=samples.MARKUP)
    html = saved_view(browser.move("run"), browser.controls.scene.picture, "saved")
    assert "&lt;img src=x" in html
    assert "<img src=x" not in html


def test_the_exported_page_grows_in_step_with_the_run(tmp_path):
    builder = samples.StateGraph(samples.Sum).add_edge("__start__", "talk").add_edge("talk", "talk")
    builder.add_node("talk", lambda s: {"messages": [("ai", "word " * 40)]})
    dbg = lgkit.debug(builder, {}, {"recursion_limit": 1000})
    sizes = []
    for _ in range(3):
        dbg.step(40)
        sizes.append(dbg.to_html(tmp_path / "run.html").stat().st_size)
    assert sizes[2] - sizes[1] < 1.2 * (sizes[1] - sizes[0])


@pytest.mark.parametrize("entry", ["live.js", "page.js"])
def test_the_joined_modules_declare_each_name_once(entry):
    names = re.findall(r"^(?:function|const|let) (\w+)", script(entry), re.MULTILINE)
    assert "panel" in names
    assert not re.search(r"^(import|export (?!default))", script(entry), re.MULTILINE)
    assert len(names) == len(set(names))


def test_a_script_loads_no_widget_library():
    code = (
        "import sys, lgkit\n"
        "graph = lgkit.StateGraph(dict).add_node('a', lambda s: s).add_edge('__start__', 'a')\n"
        "lgkit.debug(graph, {'n': 1}).run()\n"
        "print({'anywidget', 'ipywidgets', 'IPython'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("hold", "breadcrumb", "due"),
    [
        (None, (), ()),
        ("double", ("outer", "inner"), ("double",)),
        ("last", ("outer",), ("last",)),
        ("pause", ("outer", "inner"), ("double",)),
    ],
)
def test_a_name_in_the_breadcrumb_heeds_pause_and_breakpoints(hold, breadcrumb, due):
    def add(state):
        if hold == "pause":
            browser.controls.handle({"do": "pause"})

    inner = samples.line(add=add, double=lambda s: None, negate=lambda s: None)
    dbg = lgkit.debug(samples.line(outer=samples.line(inner=inner, last=lambda s: None)), {"n": 1})
    for node in ("last", "double"):
        dbg.step_into()
        if hold == node:
            dbg.break_on(node)
    browser = Browser(dbg)
    browser.move("out", levels=2)
    assert (dbg._view().breadcrumb, dbg.next) == (breadcrumb, due)
