"""A large graph stays readable: it turns, wraps, or has marks in place of guessed edges."""

import random
import re
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

from lgkit.draw import Diagram, Edge, Node
from lgkit.graph import END, StateGraph
from tests.draw import samples
from tests.draw.test_diagram import parts, texts


def size(svg):
    return [float(n) for n in ElementTree.fromstring(svg).get("viewBox").split()[2:]]


def bounds(node):
    points = re.findall(r"(-?[\d.]+),(-?[\d.]+)", node.find("{*}path").get("d"))
    across, down = ([float(n) for n in axis] for axis in zip(*points, strict=True))
    return min(across), min(down), max(across), max(down)


def ends(svg):
    return {(e.get("data-source"), e.get("data-target")) for e in parts(svg, "edge").values()}


@pytest.mark.parametrize(
    ("builder", "tallest"),
    [(samples.line(40), 500), (samples.fan_out(38), 1700), (samples.swarm(25), 700)],
    ids=["line", "fan-out", "swarm"],
)
def test_a_large_graph_is_no_wider_than_a_page(builder, tallest):
    width, height = size(builder.get_graph().draw_svg())
    assert width < 640
    assert height < tallest


def test_only_a_wide_graph_runs_across():
    assert samples.fan_out(38).get_graph().draw_mermaid().startswith("graph LR;")
    for builder in (samples.fan_out(4), samples.line(40)):
        assert builder.get_graph().draw_mermaid().startswith("graph TD;")
    short = parts(samples.line(8).get_graph().draw_svg(), "step").values()
    assert len({bounds(node)[0] for node in short}) == 1


@pytest.mark.parametrize("seed", range(40))
def test_a_wrapped_line_keeps_every_edge_and_its_direction(seed):
    chance = random.Random(seed)
    names = [f"步骤{i}" + "x" * chance.randrange(8) for i in range(chance.randrange(13, 40))]
    pairs = [*pairwise(names)]
    pairs += [tuple(chance.choices(names, k=2)) for _ in range(chance.randrange(4))]
    edges = [Edge(*pair, chance.choice([None, None, "again"])) for pair in dict.fromkeys(pairs)]
    svg = Diagram({name: Node(name, name) for name in names}, edges).draw_svg()
    boxes = {node.get("data-name"): bounds(node) for node in parts(svg, "node").values()}
    for a, b in combinations(boxes.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    for index, edge in enumerate(edges):
        arrow = parts(svg, "edge")[f"e{index}"]
        assert texts(arrow) == ([edge.data] if edge.data else [])
        x, y = map(float, arrow.find("{*}polygon").get("points").split()[1].split(","))
        left, top, right, bottom = boxes[edge.target]
        assert left - 6 < x < right + 6
        assert top - 6 < y < bottom + 6


def test_each_of_many_unknown_routers_gets_one_mark():
    diagram = samples.swarm(25).get_graph()
    assert len(diagram.edges) == 1 + 25 * 26
    svg = diagram.draw_svg()
    assert [texts(mark) for mark in parts(svg, "any").values()] == [["any node"]] * 25
    assert len(parts(svg, "edge")) == 26
    assert {(f"agent_{i}", "any node") for i in range(25)} < ends(svg)
    for text, arrow in [(diagram.draw_mermaid(), "-.->"), (diagram.draw_dot(), "->")]:
        assert text.count("any node") == 25
        assert text.count(arrow) <= 26
        assert "\0" not in text
    assert Diagram.from_json(diagram.to_json()).draw_svg() == svg


def test_a_few_guesses_and_all_known_targets_stay_arrows():
    assert "any node" not in samples.swarm(2).get_graph().draw_svg()

    def finish(state):
        return END

    builder = samples.swarm(6).add_conditional_edges("agent_1", finish)
    from_one = {b for a, b in ends(builder.get_graph().draw_svg()) if a == "agent_1"}
    assert from_one == {END, "any node"}


def test_a_subgraphs_marks_lie_in_its_frame():
    builder = StateGraph(samples.Count).add_node("team", samples.swarm(4).compile())
    diagram = builder.set_entry_point("team").get_graph(xray=True)
    inside = diagram.draw_mermaid().partition("subgraph")[2].partition("\tend\n")[0]
    assert inside.count("any node") == 4
    svg = diagram.draw_svg()
    [(left, top, right, bottom)] = map(bounds, parts(svg, "cluster").values())
    marks = [bounds(mark) for mark in parts(svg, "any").values()]
    assert [left < a and top < b and c < right and d < bottom for a, b, c, d in marks] == [True] * 4
