import sys

import pytest
from fixtures import toy
from fixtures.projects import shown
from fixtures.running import compare, write

SHOW = "from toyhost.version import VERSION\nexit(VERSION)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for version in ("1.0", "2.0"):
        toy.wheel(tmp_path / "wheels", version)
    write(tmp_path, {"show.py": SHOW})
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return tmp_path


def test_pip_sides_are_cached_by_what_they_resolve_to(folder):
    def run():
        return compare("pip:toyhost==1.0", "pip:toyhost", "--case", "show.py", cwd=folder)

    assert shown(run()) == ("1.0", "2.0")
    toy.wheel(folder / "wheels", "3.0")
    newer = run()
    assert shown(newer) == ("1.0", "3.0")
    assert [(newer.result[side]["built"], newer.result[side]["packages"]) for side in "ab"] == [
        (False, ["toyhost==1.0"]),
        (True, ["toyhost==3.0"]),
    ]


def test_a_wheel_file_and_no_help_from_pythonpath(folder):
    write(
        folder, {"stray/toyhost/__init__.py": "", "stray/toyhost/version.py": "VERSION = 'stray'"}
    )
    sides = ["pip:wheels/toyhost-2.0-py3-none-any.whl", "pip:toyhost<2"]
    run = compare(
        *sides, "--case", "show.py", cwd=folder, env={"PYTHONPATH": str(folder / "stray")}
    )
    assert shown(run) == ("2.0", "1.0")


@pytest.mark.parametrize(
    ("side", "words"),
    [
        ("pip:toyhost==9", "cannot install toyhost==9 for Python"),
        ("pip:toyhost=1", "neither a requirement"),
        ("python:nowhere", "there is no interpreter at"),
        ("python:/bin/true", "not a working Python interpreter"),
    ],
)
def test_sides_that_cannot_be_had(folder, side, words):
    compare(f"python:{sys.executable}", side, "--case", "show.py", cwd=folder).refused(2, words)
