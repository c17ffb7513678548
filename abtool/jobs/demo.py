"""The demo: the real compare, on a generated project."""

import shlex
import tempfile
from pathlib import Path
from typing import Literal

from abtool import results
from abtool.errors import AbtoolError
from abtool.jobs.compare import Options, compare
from abtool.jobs.demo_project import generate
from abtool.progress import Progress

BUDGET_SECONDS = 20
PLANTED = {
    "variation_of_empty": "regressed",
    "dot_odd_length": "fixed",
    "smooth": "slower",
    "polynomial": "faster",
}


def demo(
    folder: Path | None, runtime: Literal["local", "docker"], progress: Progress
) -> results.Result:
    """With no folder, the project is generated in a temporary one."""
    with tempfile.TemporaryDirectory(prefix="abtool-demo-") as temporary:
        project = generate(folder or Path(temporary))
        command = shlex.join(["abtool", "compare", "--sub", project.sub, project.a, project.b])
        progress.say(f"Generated a C project in {project.root}. Running there: {command}")
        options = Options(
            a=project.a,
            b=project.b,
            sub=project.sub,
            folder=project.root,
            runtime=runtime,
            budget=BUDGET_SECONDS,
        )
        return compare(options, progress, command)


def check(result: results.Result) -> None:
    """The demo has done its job when it has found what was planted."""
    found = {c.name: str(c.verdict) for c in result.cases} | {
        b.name: str(b.verdict) for b in result.benchmarks
    }
    for name, verdict in PLANTED.items():
        if found.get(name) != verdict:
            raise AbtoolError(f"the demo's {name} is {verdict}, but came out {found.get(name)}")
