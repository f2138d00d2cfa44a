"""The exported page: that it shows what the live panel does, and can be browsed with a mouse."""

import json

import pytest

import lgkit
from lgkit.widgets._assets import script
from tests.browser.hands import Hands, expect
from tests.debugger.conftest import agent, own, rt  # noqa: F401
from tests.debugger.graphs import asks, chain, line, logs, maths, side_by_side
from tests.debugger.teams import ASK, team
from tests.widgets import agents, samples
from tests.widgets.test_controls import Browser
from tests.widgets.test_waterfall import recording

ONLY_LIVE = {"trees", "can", "cannot", "editor", "notice", "heard", "ended", "entrances"}
REPLAY = """([run, ways]) => ways.map((way) => {
    const recorded = recordedRun(run);
    for (const action of way) recorded.act(action);
    return JSON.stringify(recorded.describe());
})"""


def refunds(runtime):
    """From #0, one branch has asked and gone on, one waits, one has failed, and one never asked."""
    outcomes = iter(["asks", "asks", "asks", "fails", "pays"])

    def refund(state):
        print(outcome := next(outcomes))
        if outcome == "fails":
            raise ValueError("The bank is closed")
        return {"log": [runtime.interrupt("Refund 899?") if outcome == "asks" else "paid"]}

    dbg = lgkit.debug(line(runtime, refund=refund, thank=logs("thanks")), {"n": 899})
    dbg.run()
    dbg.resume(True)
    dbg.run()
    for name in ("waits", "fails", "pays"):
        dbg.fork(0, name=name)
        dbg.run()
    dbg.fork(1, name="not begun")
    dbg.fork(0, {"n": 1}, name="edited")
    return dbg


def nested(runtime):
    """Two subgraphs side by side, one within another, and then one that asks and one that fails."""
    short = line(runtime, note=logs("note"))
    pair = side_by_side(runtime, left=maths(runtime), right=lambda s: short.invoke(s) and {})
    last = side_by_side(
        runtime,
        check=line(runtime, ask=asks(runtime, "退款？")),
        pay=line(runtime, look=logs("look"), bad=lambda s: 1 / 0),
    )
    dbg = lgkit.debug(line(runtime, pair=lambda s: {"n": pair.invoke(s)["n"]}, last=last), {"n": 1})
    dbg.run()
    dbg.fork(1, {"n": 5})
    return dbg


def comparable(view):
    """Drop the numbers of places, and the rows of state that only the page has unfolded."""
    view = json.loads(json.dumps(view))
    if "trees" in view:
        view["tree"] = view["trees"][str(len(view["crumbs"]))]
    tops = [view["state"][str(place)] for place in view["state"]["0"].get("parts", ())]
    view["state"] = [[row.get(key) for key in ("key", "text", "size", "changed")] for row in tops]
    for message in view["messages"]["rows"].values():
        message.pop("place", None)
    return {name: part for name, part in view.items() if name not in ONLY_LIVE}


def live_views(debugger, outer=()):
    """Yield each way to a branch and a checkpoint, in every subgraph too, with what it shows."""
    live = Browser(debugger)

    def follow(*way):
        debugger._remote._session.keep_levels(1)
        for action in way:
            assert "refusal" not in live.move(**action), (way, live.view["refusal"])
        return way, live.view

    def within(way, entered):
        for branch in follow(*way)[1]["branches"]:
            tip = (*way, {"do": "goto", "ref": branch["name"]})
            tree = follow(*tip)[1]["trees"][len(live.view["crumbs"])]
            number = branch["tip"]
            while number is not None:
                yield (seen := follow(*tip, {"do": "goto", "ref": number}))
                here, view = seen
                is_recorded = number != branch["tip"] or not debugger._view().can_run
                has_begun = is_recorded or view["status"]["kind"] != "paused"
                entrances = debugger._view().entrances
                for move in ("back", *(("step", "run", "out") if is_recorded else ())):
                    runs = debugger._view().can_run and move in ("run", "out")
                    if move in view["can"] and not runs:
                        yield follow(*here, {"do": move})
                doors = [{"do": "into", "node": name} for name in entrances if has_begun]
                rows = [row for row in view["calls"]["rows"].values() if row["kind"] == "agent"]
                doors += [{"do": "enter", "id": row["id"]} for row in rows]
                for door in doors:
                    yield follow(*here, door)
                    if (subgraph := debugger._view().subgraph) not in entered:
                        entered.add(subgraph)
                        yield from within((*here, door), entered)
                number = tree[number].get("parent")

    yield from within(({"do": "goto", "ref": 0},), set())


@pytest.fixture
def agree(browser, tmp_path):
    """Check a run's page against the live panel, and return the headlines that both showed."""
    page = browser.new_page()
    page.add_script_tag(content=script("recorded.js"))

    def agree(debugger):
        run = recording(debugger, tmp_path)
        ways, views = zip(*((w, comparable(v)) for w, v in live_views(debugger)), strict=True)
        shown = map(json.loads, page.evaluate(REPLAY, [run, [list(way) for way in ways]]))
        for way, live, exported in zip(ways, views, map(comparable, shown), strict=True):
            del exported["compare"]
            assert exported.keys() == live.keys()
            for name, part in live.items():
                assert exported[name] == part, (name, way)
        return {(*v["crumbs"], v["cursor"]["branch"], v["status"]["headline"]) for v in views}

    yield agree
    page.close()


@pytest.fixture(params=["live", "without its graph"])
def opened(request, tmp_path):
    def opened(debugger):
        if request.param == "live":
            return debugger
        debugger.save(tmp_path / "run.lgkit")
        return lgkit.load(tmp_path / "run.lgkit")

    return opened


def test_each_branch_has_its_own_status_at_a_checkpoint_that_they_share(rt, opened, agree):  # noqa: F811
    shown = agree(opened(refunds(rt)))
    assert {each for each in shown if each[-1].endswith("#0")} == {
        ("main", "Interrupted at #0"),
        ("waits", "Interrupted at #0"),
        ("fails", "Failed at #0"),
        ("pays", "Paused at #0"),
        ("not begun", "Interrupted at #0"),
        ("edited", "Paused at #0"),
    }


def test_the_page_shows_every_subgraph_as_the_panel_does(rt, opened, agree):  # noqa: F811
    assert agree(opened(nested(rt))) >= {
        ("pair", "left", "main", "Done at #3"),
        ("last", "check", "main", "Interrupted at #0"),
        ("last", "pay", "main", "Failed at #1"),
    }


def test_into_goes_to_the_one_of_many_calls_that_failed(rt, agree):  # noqa: F811
    inner = line(rt, divide=lambda s: {"log": [10 // s["n"]]})
    builder = chain(rt, plan=logs("plan")).add_node("work", lambda s: inner.invoke(s) and {})
    builder.add_conditional_edges("plan", lambda s: [rt.Send("work", {"n": n}) for n in (1, 2, 0)])
    dbg = lgkit.debug(builder.compile(), {"n": 1})
    dbg.run()
    assert ("work", "main", "Failed at #0") in agree(dbg)


def test_the_page_shows_a_fork_that_was_made_inside_a_subgraph(own, opened, agree):  # noqa: F811
    dbg = lgkit.debug(line(own, inner=maths(own), last=logs("last")), {"n": 1})
    dbg.step_into()
    dbg.run()
    dbg.fork(1, {"n": 7}, name="seven")
    dbg.step_out()
    assert ("inner", "seven", "Done at #6") in agree(opened(dbg))


def test_the_page_shows_a_team_of_agents_as_the_panel_does(agent, agree):  # noqa: F811
    dbg = lgkit.debug(team(agent)[0], ASK)
    dbg.run()
    assert ("tools (researcher)", "main", "Failed at #1") in agree(dbg)


def test_the_page_shows_middleware_and_approvals_as_the_panel_does(agree):
    dbg = lgkit.debug(agents.clerk(), agents.ASK)
    dbg.run()
    asked = dbg.at
    dbg.approve()
    dbg.goto(asked)
    dbg.reject("No")
    assert ("main", f"Interrupted at #{asked}") in agree(dbg)


@pytest.fixture
def export(browser, tmp_path):
    context = browser.new_context(offline=True)
    page, trouble = context.new_page(), []
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))

    def export(debugger):
        page.goto(debugger.to_html(tmp_path / "运行.html").as_uri())
        return Hands(page.locator(".lgk"))

    yield export
    context.close()
    assert trouble == []


def test_the_exported_page_is_scrubbed_with_the_network_off(export):
    dbg = lgkit.debug(samples.support(), samples.TICKET)
    dbg.run()
    dbg.fork(1, {"amount": 99}, name="small")
    dbg.run()
    hands = export(dbg)
    hands.sees("Done at #4")
    hands.panel.page.keyboard.press("ArrowLeft")
    hands.sees("Paused at #3")
    expect(hands.row("order.status").nth(3)).to_have_text('"refunded"')
    expect(hands.node("refund").locator("text")).to_have_text("✓ refund ×1")
    expect(hands.tab("Messages").locator(".lgk-bubble").last).to_have_text("Refunded.")
    expect(hands.tab("Output")).to_contain_text("Paid 99 back")
    expect(hands.tab("Calls")).to_contain_text("pay_back")
    expect(hands.tab("Findings")).to_contain_text("aproved")
    hands.tab("Compare")
    expect(hands.row("amount")).to_have_text(["amount", "480", "99"] * 2)  # Why, and the ends.
    hands.tab("State").get_by_role("button", name="order").click()
    expect(hands.sheet.locator(".lgk-inside")).to_contain_text("refunded")
    hands.field("Checkpoint").fill("0")
    hands.sees("Paused at #0")
    expect(hands.sheet.locator(".lgk-inside")).to_contain_text("open")
    hands.field("Branch").select_option("main")
    hands.sees("Interrupted at #1")
    expect(hands.field("Question")).to_contain_text("Refund this order?")
    expect(hands.button("Fork")).to_have_count(0)


def test_markup_stays_text_in_the_exported_page(export):
    dbg = lgkit.debug(samples.marked_up(), {})
    dbg.run()
    hands = export(dbg)
    for tab in ("Diff", "State", "Messages", "Output"):
        expect(hands.tab(tab)).to_contain_text(samples.MARKUP)
        expect(hands.panel.page.locator("img, #x")).to_have_count(0)


def test_subgraphs_are_entered_and_left_also_in_a_page_written_from_inside_one(own, export):  # noqa: F811
    dbg = nested(own)
    dbg.goto("main")
    dbg.step_into("last")
    dbg.step_into("pay")
    hands = export(dbg)
    crumbs = hands.panel.get_by_role("navigation", name="Subgraph")
    hands.sees("Failed at #1 · bad · ZeroDivisionError")
    expect(crumbs).to_have_text("graph › last › pay")
    hands.press("graph", "Failed at #1 · last")
    hands.press("Start", "Paused at #0")
    hands.press("Into", "next: left, right")
    hands.button("Into").click()
    hands.panel.locator(".lgk-reply").get_by_role("button", name="right").click()
    hands.sees("next: note")
    expect(crumbs).to_have_text("graph › pair › right")
    hands.press("Out", "Done at #1")
    hands.press("Out", "Failed at #1 · last")


def test_the_page_compares_both_ways_and_says_what_it_leaves_out(export):
    profile = {"list": [{"n": n} for n in range(130)], "buyer": {"city": "北京"}}
    dbg = lgkit.debug(samples.maths(), {"n": 0, "profile": profile})
    for n in range(1, 10):
        dbg.fork(0, {"n": n}, name=f"n is {n}")
    hands = export(dbg)
    hands.tab("Compare")
    for a, b in (("main", "n is 9"), ("n is 9", "main"), ("n is 7", "n is 2")):
        hands.field("First branch").select_option(a)
        hands.field("Second branch").select_option(b)
        cells = ["n", *("0" if name == "main" else name[-1] for name in (a, b))]
        expect(hands.row("n")).to_have_text(cells * 2)
    hands.field("First branch").select_option("n is 9")
    expect(hands.sheet).to_contain_text("This page leaves that pair out.")
    hands.tab("State")
    for key in ("profile", "list", "buyer"):
        hands.button(key).click()
    expect(hands.sheet).to_contain_text("30 more items, left out of this page")
    expect(hands.sheet.locator(".lgk-inside").last).to_contain_text('city"北京"')


def test_a_large_graph_can_be_read_in_a_narrow_window_with_its_timeline(export):
    def step(state):
        """A note under the name."""

    hands = export(lgkit.debug(samples.line(**{f"n{i}": step for i in range(9)}), {"n": 0}))
    page, frame = hands.panel.page, hands.panel.locator(".lgk-frame")
    page.set_viewport_size({"width": 700, "height": 850})
    expect(hands.checkpoint(0)).to_be_in_viewport(ratio=0.9)
    expect(hands.panel.locator(".lgk-pannable")).to_have_count(1)
    sizes = "all => all.map(e => e.getScreenCTM().a * e.getAttribute('font-size'))"
    assert min(frame.locator("text").evaluate_all(sizes)) > 9.5

    graph, tabs = frame.bounding_box()["height"], hands.sheet.bounding_box()["height"]
    page.set_viewport_size({"width": 700, "height": 1200})
    assert frame.bounding_box()["height"] > graph + 150
    assert hands.sheet.bounding_box()["height"] == pytest.approx(tabs, abs=1)


def test_the_marks_of_a_traceback_stay_under_a_long_line(export):
    def divide(state):
        return {"log": ["words that make this line too long for the tab"], "n": 1 / state["n"]}

    dbg = lgkit.debug(samples.line(divide=divide), {"n": 0})
    dbg.run()
    hands = export(dbg)
    hands.panel.page.set_viewport_size({"width": 600, "height": 850})
    marked = hands.sheet.locator(".lgk-unbroken")
    expect(marked).to_contain_text("~^~")
    assert marked.evaluate("e => new Set([...e.getClientRects()].map(box => box.y)).size") == 2
    assert marked.evaluate("e => e.parentNode.scrollWidth > e.parentNode.clientWidth")
