"""Pictures in real JupyterLab, whose own Mermaid is the judge of the Mermaid text."""

import nbformat

from tests.draw import samples
from tests.draw.samples import AWKWARD_NAMES, awkward, refund

LOADED = "images => images.length && images.every(i => i.complete && i.naturalWidth > 0)"
MERMAID_LABELS = """image => {
    const svg = decodeURIComponent(image.src.slice(image.src.indexOf(",") + 1));
    const page = new DOMParser().parseFromString(svg, "image/svg+xml");
    const texts = selector => [...page.querySelectorAll(selector)].map(
        e => e.textContent.replaceAll("\\u2060", "")); // A word joiner cannot be seen.
    return [texts("g.node .nodeLabel"), texts("g.edgeLabel span.edgeLabel")];
}"""
SMALLEST_TEXT = """async image => {
    const text = await (await fetch(image.src)).text();
    const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    const sizes = [...svg.querySelectorAll("[font-size]")].map(e => e.getAttribute("font-size"));
    const size = sizes.length ? Math.min(...sizes) : text.match(/font-size: *([\\d.]+)px/)[1];
    return size * image.getBoundingClientRect().width / svg.viewBox.baseVal.width;
}"""


def downloaded(server, *bundles):
    """Write an untrusted notebook that has these outputs, and return its name."""
    name = server.write(*["graph"] * len(bundles))
    notebook = nbformat.read(server.root / name, 4)
    for cell, bundle in zip(notebook.cells, bundles, strict=True):
        cell.outputs = [nbformat.v4.new_output("display_data", bundle)]
    nbformat.write(notebook, server.root / name)
    return name


def test_both_views_in_an_untrusted_notebook(server, open_notebook):
    bundles = refund()._repr_mimebundle_(), awkward()._mermaid_bundle(), refund()._mermaid_bundle()
    page = open_notebook(downloaded(server, *bundles)).page
    images = page.locator(".jp-OutputArea-output img")
    for index in range(3):
        images.nth(index).scroll_into_view_if_needed()
    assert images.evaluate_all(LOADED)
    nodes, edges = images.nth(1).evaluate(MERMAID_LABELS)
    assert nodes == ["start", *AWKWARD_NAMES, "end"]
    assert edges == [*AWKWARD_NAMES, ""]


def test_no_text_is_too_small_to_read_in_a_narrow_window(server, open_notebook):
    builders = samples.line(20), samples.fan_out(38), samples.layers(6, 7), samples.swarm(25)
    diagrams = [builder.get_graph() for builder in builders]
    bundles = [b for d in diagrams for b in (d._repr_mimebundle_(), d._mermaid_bundle())]
    page = open_notebook(downloaded(server, *bundles), width=700).page
    images = page.locator(".jp-OutputArea-output img")
    for index in range(len(bundles)):
        images.nth(index).scroll_into_view_if_needed()
    assert images.evaluate_all(LOADED)
    heights = [image.evaluate(SMALLEST_TEXT) for image in images.all()]
    assert min(heights) >= 10, heights
