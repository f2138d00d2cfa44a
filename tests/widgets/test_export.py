"""What the exported page holds. tests/browser/test_export.py replays it."""

import pandas
from langchain_core.tools import StructuredTool

import lgkit
from lgkit.widgets._unfolded import Unfolded
from tests.debugger.conftest import rt  # noqa: F401
from tests.debugger.graphs import START, Sum, line, logs
from tests.widgets import samples
from tests.widgets.test_waterfall import recording


def test_a_question_that_only_an_older_branch_asked_is_in_the_page(tmp_path):
    dbg = lgkit.debug(samples.support(), samples.TICKET)
    dbg.run()
    dbg.resume(True)
    dbg.fork(1, {"amount": 1})
    dbg.run()
    assert "Refund this order?" in str(recording(dbg, tmp_path))


def test_long_lists_keep_no_other_value_from_opening():
    items = [{f"field {n}": [n] * 60 for n in range(9)} for _ in range(60)]
    state = {f"list {n}": items for n in range(6)}
    state["order"] = {"items": items, "buyer": {"address": {"city": "北京", "way": "left " * 99}}}
    state["table"] = pandas.DataFrame({"a": [1]})
    places = Unfolded()
    rows = places.rows(state, [("order", "buyer", "address")])
    address = ("order", "buyer", "address")
    assert rows[places.number((*address, "city"))]["text"] == '"北京"'
    assert rows[places.number((*address, "way"))]["whole"] == "left " * 99
    assert "1 row × 1 column" in rows[places.number(("table",))]["whole"]
    assert len(rows[places.number(("list 5",))]["parts"]) == 60
    assert [row["key"] for row in rows.values() if row.get("changed")] == list(address)
    assert len(rows) < 1_601 * len(state)


def test_what_is_left_out_of_a_value_is_counted():
    circle = {"list": list(range(250)), "messages": [samples.AIMessage("Hi")] * 100}
    circle["itself"] = circle
    places = Unfolded()
    rows = places.rows({"key": circle}, [])
    assert rows[places.number(("key", "list"))]["more"] == 150
    message = rows[places.number(("key", "messages", 0))]
    assert len(message["parts"]) + message["more"] == len(vars(circle["messages"][0]))
    assert all(row.get("parts") or row.get("more") for row in rows.values() if row["opens"])


def test_a_state_does_not_depend_on_the_one_before():
    kept, places, fresh = {"a": [1, 2]}, Unfolded(), Unfolded()
    places.rows({"kept": kept, "list": [kept, {"b": 1}]}, [("kept", "a")])
    fresh._numbers, fresh._paths = places._numbers, places._paths
    after = {"kept": kept, "list": [{"b": 2}, kept]}
    assert places.rows(after, []) == fresh.rows(after, [])


def test_the_page_shows_no_breakpoint_since_none_would_hold(tmp_path):
    dbg = lgkit.debug(samples.maths(), {"n": 1})
    dbg.break_on("double")
    assert "'stop'" not in str(recording(dbg, tmp_path)["levels"])
    assert dbg.run().status == "paused"


def test_a_subgraph_that_failed_before_its_first_checkpoint_is_left_to_its_caller(rt, tmp_path):  # noqa: F811
    inner = rt.StateGraph(Sum).add_node("a", logs("a"))
    inner.add_conditional_edges(START, lambda state: 1 / 0, ["a"])
    dbg = lgkit.debug(line(rt, inner=inner.compile()), {"n": 1})
    dbg.run()
    [level] = recording(dbg, tmp_path)["levels"]
    assert "ZeroDivisionError" in level["frames"]["0"]["failures"][0]["traceback"]


def test_the_parts_calls_arguments_and_fields_that_are_left_out_are_counted(tmp_path):
    wide = {f"k{n}": n for n in range(53)}
    calls = [{"name": "f", "args": wide, "id": str(n)} for n in range(22)]
    message = samples.AIMessage(["part"] * 21, tool_calls=calls)
    tool = StructuredTool(name="f", args_schema={"properties": {}}, func=lambda **_: "ok")
    graph = samples.line(ask=lambda state: [tool.invoke(wide), samples.interrupt(wide)])
    dbg = lgkit.debug(graph, {"messages": [message]})
    dbg.run()
    page = str(recording(dbg, tmp_path))
    for words in ("1 more part", "2 more calls", "33 more arg", "23 more arg", "3 more fields"):
        assert f"… {words}" in page
