import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_carries_the_course_and_works_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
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
    assert len(list(tmp_path.glob("lgkit-workshop/*.ipynb"))) == 13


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
