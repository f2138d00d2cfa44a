"""Pictures in real JupyterLab, whose own Mermaid is the judge of the Mermaid text."""

import nbformat

from tests.draw.samples import AWKWARD_NAMES, awkward, refund

LOADED = "images => images.length && images.every(i => i.complete && i.naturalWidth > 0)"
MERMAID_LABELS = """image => {
    const svg = decodeURIComponent(image.src.slice(image.src.indexOf(",") + 1));
    const page = new DOMParser().parseFromString(svg, "image/svg+xml");
    const texts = selector => [...page.querySelectorAll(selector)].map(e => e.textContent);
    return [texts("g.node .nodeLabel"), texts("g.edgeLabel span.edgeLabel")];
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
