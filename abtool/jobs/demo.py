"""The demo: the real compare and bisection, on a generated project."""

import shlex
import tempfile
from pathlib import Path
from typing import Literal

from abtool import results
from abtool.errors import AbtoolError
from abtool.jobs.bisect import Options, bisect
from abtool.jobs.demo_project import generate
from abtool.progress import Progress

BUDGET_SECONDS = 45
PLANTED = {
    "variation_of_empty": "regressed",
    "dot_odd_length": "fixed",
    "smooth": "slower",
    "polynomial": "faster",
}


def demo(
    folder: Path | None, runtime: Literal["local", "docker"], progress: Progress
) -> tuple[results.Result, dict[str, str]]:
    """With no folder, the project is generated in a temporary one. Also returns the culprits."""
    with tempfile.TemporaryDirectory(prefix="abtool-demo-") as temporary:
        project = generate(folder or Path(temporary))
        command = shlex.join(
            ["abtool", "compare", "--bisect", "--sub", project.sub, project.a, project.b]
        )
        progress.say(f"Generated a C project in {project.root}. Running there: {command}")
        options = Options(
            a=project.a,
            b=project.b,
            sub=project.sub,
            folder=project.root,
            runtime=runtime,
            budget=BUDGET_SECONDS,
        )
        return bisect(options, progress, command), project.planted


def check(result: results.Result, commits: dict[str, str]) -> None:
    """The demo has done its job when it has found what was planted, and where."""
    found = {c.name: str(c.verdict) for c in result.cases} | {
        b.name: str(b.verdict) for b in result.benchmarks
    }
    for name, verdict in PLANTED.items():
        if found.get(name) != verdict:
            raise AbtoolError(f"the demo's {name} is {verdict}, but came out {found.get(name)}")
        if not any(c.name == name and c.commits == [commits[name]] for c in result.culprits):
            raise AbtoolError(f"the demo's {name} comes from {commits[name]}, which was not named")
