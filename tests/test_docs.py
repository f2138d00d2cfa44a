"""The Python blocks of each page run, top to bottom, and its links lead somewhere."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("README*.md")),
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/*.md")),
]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.M | re.S)
# IPython's shell, so that a block behaves as the notebook cell that a reader would paste it in.
RUNNER = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
for block in json.load(sys.stdin):
    result = shell.run_cell(block)
    if not result.success:
        sys.exit(f"This block failed:\\n{block}")
"""


def blocks(page):
    return [code for skipped, code in BLOCK.findall(page.read_text("utf-8")) if not skipped]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path):
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", RUNNER],
        input=json.dumps(blocks(page)),
        cwd=tmp_path,
        env=os.environ | {"IPYTHONDIR": str(tmp_path / ".ipython")},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]+`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)]+)\)", page.read_text("utf-8"))
    assert [
        f"{target}#{heading}"
        for target, heading in links
        if heading not in anchors(page.parent / (target or page.name))
    ] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([^)#/]+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_both_readmes_give_the_same_commands():
    english, chinese = (
        re.findall(r"^python3 -m venv .*", (ROOT / name).read_text("utf-8"), re.M)
        for name in ("README.md", "README.zh-CN.md")
    )
    assert len(english) == 2
    assert english == chinese


def test_the_tour_names_what_the_linked_files_define():
    page = ROOT / "docs/architecture.md"
    links = re.findall(r"\[`([\w.]+)`\]\((\.\./lgkit/[\w/]+\.py)\)", page.read_text("utf-8"))
    assert len(links) > 15
    missing = [
        name
        for name, target in links
        for part in name.split(".")
        if not re.search(rf"(def|class) {part}\b", (page.parent / target).read_text("utf-8"))
    ]
    assert missing == []
