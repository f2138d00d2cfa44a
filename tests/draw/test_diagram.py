import json
import os
import re
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict
from xml.etree import ElementTree

import pytest
from langchain_core.runnables.graph import CurveStyle, MermaidDrawMethod, NodeStyles

from lgkit.draw import Diagram, Edge, Node
from lgkit.draw._parts import columns
from tests.draw.samples import AWKWARD_NAMES, awkward, refund


def parts(svg, kind):
    groups = ElementTree.fromstring(svg).findall(".//{*}g")
    return {g.get("id"): g for g in groups if kind in g.get("class").split()}


def texts(group):
    return [text.text.replace("\xa0", " ").strip() for text in group.findall("{*}text")]


def size(png):
    assert png.startswith(b"\x89PNG")
    return struct.unpack(">II", png[16:24])


@pytest.mark.parametrize("described", [False, True])
def test_names_stay_text_in_svg(described):
    svg = awkward(described).draw_svg()
    nodes, edges = parts(svg, "node"), parts(svg, "edge")
    for index, name in enumerate(AWKWARD_NAMES):
        assert texts(nodes[f"n{index + 1}"]) == [name] * (1 + described)
        assert nodes[f"n{index + 1}"].get("data-name") == name
        assert texts(edges[f"e{index}"]) == [name]
        assert edges[f"e{index}"].get("data-target") == name


@pytest.mark.parametrize("name", ["", " ", "a\nb\x00\ud800", "长" * 50_000], ids=len)
def test_any_name_can_be_drawn(name):
    diagram = Diagram({name: Node(name, name, description=name or "?")}, [Edge(name, name, name)])
    assert len(parts(diagram.draw_svg(), "node")) == 1
    assert len(diagram.draw_mermaid().encode()) < 2000


def test_svg_marks_each_part():
    svg = refund().draw_svg()
    assert [set(parts(svg, kind)) for kind in ("start", "end", "missing", "conditional")] == [
        {"n0"},
        {"n5"},
        {"n4"},
        {"e1", "e2", "e4", "e5"},
    ]
    assert [texts(group) for group in parts(svg, "title").values()] == [["pay"]]
    assert (len(parts(svg, "cluster")), len(parts(svg, "node"))) == (1, 6)
    assert texts(parts(svg, "node")["n3"]) == ["send", "(pauses before)"]
    assert "url(" not in svg
    assert "style=" not in svg


@pytest.mark.parametrize("title", ["research", "写作小组 writing team"])
def test_no_edge_crosses_a_subgraphs_title(title):
    ids = ["before", f"{title}:a", f"{title}:b", "after"]
    nodes = {key: Node(key, key.split(":")[-1]) for key in ids}
    svg = Diagram(nodes, [*map(Edge, ids, ids[1:])]).draw_svg()
    [text] = [text for text in ElementTree.fromstring(svg).iter() if text.text == title]
    [line] = parts(svg, "edge")["e0"].findall("{*}path")
    half_width = columns(title) * float(text.get("font-size")) / 4
    for x in re.findall(r"([\d.]+),", line.get("d")):
        assert abs(float(x) - float(text.get("x"))) > half_width


def test_room_widens_the_picture():
    def width(svg):
        return float(ElementTree.fromstring(svg).get("width").removesuffix("pt"))

    diagram = Diagram({"classify": Node("classify", "classify")})
    assert width(diagram.draw_svg(room=40)) == pytest.approx(width(diagram.draw_svg()) + 40, abs=1)


def test_threads_can_draw_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: refund().draw_svg(), range(8)))) == 1


def test_plain_data_round_trip():
    assert Diagram.from_json(json.loads(json.dumps(refund().to_json()))) == refund()
    odd = Diagram({"a": Node("a", "a", print, {"tags": {1}})})
    assert odd.to_json()["nodes"][0]["metadata"] == {"tags": "{1}"}


def test_draws_a_langgraph_graph():
    from langgraph.graph import StateGraph

    builder = StateGraph(TypedDict("State", {"n": int})).add_node("查询", lambda state: {})
    drawable = builder.set_entry_point("查询").compile(interrupt_after=["查询"]).get_graph()
    diagram = Diagram.of(drawable)
    assert diagram.edges == drawable.edges
    assert diagram.to_json()["edges"] == drawable.to_json()["edges"]
    assert texts(parts(diagram.draw_svg(), "step")["n1"]) == ["查询", "(pauses after)"]


def test_png_arguments(tmp_path):
    diagram, path = refund(), tmp_path / "图.png"
    plain = diagram.draw_mermaid_png(output_file_path=path, draw_method=MermaidDrawMethod.API)
    assert path.read_bytes() == plain
    assert size(diagram.draw_mermaid_png(padding=50)) > size(plain)
    for option in [
        {"background_color": "black"},
        {"curve_style": CurveStyle.LINEAR},
        {"node_colors": NodeStyles(first="#ffdfba", last="#baffc9", default="fill:#fad7de")},
        {"frontmatter_config": {"title": "Refunds"}},
    ]:
        assert diagram.draw_mermaid_png(**option) != plain
    with pytest.warns(UserWarning, match="only 'title'"):
        diagram.draw_mermaid_png(frontmatter_config={"config": {"look": "handDrawn"}})
    assert diagram.draw_png(path) is None
    assert path.read_bytes() == diagram.draw_png()
    assert size(diagram.draw_png(labels={"nodes": {"human": "h" * 50}})) > size(diagram.draw_png())


def test_mermaid_arguments():
    diagram = Diagram({n: Node(n, n) for n in "ab"}, [Edge("a", "b"), Edge("b", "a", "c d", True)])
    assert diagram.draw_mermaid(with_styles=False, wrap_label_n_words=1) == (
        'graph TD;\n\ta("a")\n\tb("b")\n\ta --> b;\n\tb -.->|"c<br>d"| a;\n'
    )
    styled = diagram.draw_mermaid(
        curve_style=CurveStyle.STEP,
        node_colors=NodeStyles(default="#fad7de"),
        frontmatter_config={"config": {"theme": "neutral"}},
    )
    assert styled.startswith('---\nconfig: {"theme": "neutral", "flowchart": {"curve": "step"}}\n')
    assert "classDef default fill:#fad7de" in styled


def test_text_views(capsys):
    refund().print_ascii()
    assert "classify ..[refund]..> pay:check\n" in capsys.readouterr().out
    refund().show("mermaid")
    assert capsys.readouterr().out.startswith("graph TD;")
    refund().show("graphviz")
    assert capsys.readouterr().out.startswith("digraph {")
    with pytest.raises(ValueError, match="Did you mean 'mermaid'"):
        refund().show("mermiad")


def test_display_is_an_image_and_falls_back_on_mermaid(monkeypatch):
    bundle = refund()._repr_mimebundle_()
    assert '<img src="data:image/svg+xml;base64,' in bundle["text/html"]
    assert bundle["text/plain"] == "<Diagram: 6 nodes, 6 edges>"
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    assert refund()._repr_mimebundle_()["text/markdown"].startswith("```mermaid\ngraph TD;")
    with pytest.raises(ImportError, match="pip install"):
        refund().draw_png()


@pytest.mark.skipif(os.name == "nt", reason="The program is a script with a #! line.")
def test_without_pygraphviz_the_dot_program_draws(monkeypatch, tmp_path):
    expected = refund().draw_svg(), size(refund().draw_png())
    program = tmp_path / "dot"
    program.write_text(
        f"#!{sys.executable}\n"
        "import sys, pygraphviz\n"
        "options = {word[1]: word[2:] for word in sys.argv[1:]}\n"
        "graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())\n"
        "sys.stdout.buffer.write(graph.draw(format=options['T'], prog=options['K']))\n"
    )
    program.chmod(0o755)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (refund().draw_svg(), size(refund().draw_png())) == expected


def test_the_longest_edges_of_a_huge_graph_become_notes():
    names = [f"s{i}" for i in range(120)]
    edges = [*map(Edge, names, names[1:]), *(Edge("s0", name, None, True) for name in names[2:])]
    diagram = Diagram({name: Node(name, name) for name in names}, edges)
    svg = diagram.draw_svg()
    assert texts(parts(svg, "node")["n0"]) == ["s0", "also → s78 and 41 more"]
    assert len(parts(svg, "edge")) == len(edges) - 42
    assert diagram.draw_dot().count("->") == len(edges)
