import os
import re
import subprocess
import sys
import tomllib
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging import tags

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return wheel


def test_the_wheel_names_its_licence_and_carries_the_text(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (info,) = [p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info")]
        metadata = message_from_bytes((info / "METADATA").read_bytes())
        text = (info / "licenses" / "LICENSE").read_text(encoding="utf-8")
    assert metadata["License-Expression"] == "MIT"
    assert metadata.get_all("License-File") == ["LICENSE"]
    assert text.startswith("MIT License\n\nCopyright (c) 2026 the lgkit contributors\n")


@pytest.mark.parametrize(
    ("platform", "has_wheel"),
    [
        ("manylinux_2_28_x86_64", True),
        ("macosx_11_0_arm64", True),
        ("win_amd64", True),
        ("manylinux_2_17_x86_64", False),
        ("musllinux_1_2_x86_64", False),
        ("win_arm64", False),
    ],
)
def test_pygraphviz_is_required_only_where_it_has_a_wheel(monkeypatch, platform, has_wheel):
    monkeypatch.setattr(tags, "sys_tags", lambda: tags.cpython_tags((3, 12), ["cp312"], [platform]))
    required = WheelBuilder(str(ROOT)).metadata.core.dependencies
    assert ("pygraphviz>=2.0" in required) is has_wheel
    assert "graphviz>=0.20" in required


def test_the_front_end_imports_only_in_the_form_that_is_inlined():
    """The scripts are joined by a pattern, which knows no default import and no renaming."""
    imports = [
        (script.name, " ".join(statement.split()))
        for script in ROOT.glob("lgkit/widgets/front/*.js")
        for statement in re.findall(r"^import\b[^;]*;", script.read_text("utf-8"), re.M)
    ]
    inlined = re.compile(r'import \{ \w+(, \w+)*,? \} from "\./\w+\.js";')
    assert imports
    assert [(name, text) for name, text in imports if not inlined.fullmatch(text)] == []


def test_the_wheel_carries_the_course_and_works_outside_the_checkout(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        archive.extractall(tmp_path / "site")
    for pattern in ("py.typed", "**/*.py", "**/*.js", "**/*.css"):
        assert {p.relative_to(ROOT).as_posix() for p in ROOT.glob(f"lgkit/{pattern}")} <= names
    program = "import lgkit.cli as c; c.main(['workshop', '--copy-only']); print(c.__file__)"
    said = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert Path(said.splitlines()[-1]).is_relative_to(tmp_path)
    assert len(list(tmp_path.glob("lgkit-workshop/*.ipynb"))) == 15


def test_binder_installs_the_project_after_copying_it_in():
    dockerfile = subprocess.check_output(
        [sys.executable, "-m", "repo2docker", "--no-build", str(ROOT)],
        stderr=subprocess.STDOUT,
        text=True,
    )
    copied = re.search(r"^COPY .*src/ \$\{REPO_DIR\}/", dockerfile, re.M)
    installed = re.search(r'pip install .*"binder/requirements.txt"', dockerfile)
    assert copied.start() < installed.start() < dockerfile.index("binder/postBuild")
    assert "python=3.12" in dockerfile
    # repo2docker accepts any text in requirements.txt.
    extras = re.fullmatch(r"\.\[(.+)\]\n", (ROOT / "binder/requirements.txt").read_text())[1]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(extras.split(",")) <= set(project["optional-dependencies"])
