"""What this machine offers abtool, and how to mend what it lacks."""

import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abtool.errors import EngineError
from abtool.folders import shipped
from abtool.jobs.compare import Options, compare
from abtool.machine import cpu, knobs, priority, topology
from abtool.progress import Progress
from abtool.recipe.model import Recipe
from abtool.runtime import engine
from abtool.runtime.local import LocalRuntime
from abtool.variants.workshop import Workshop
from abtool.worker.placing import NICENESS

NOISE_SECONDS = 10
PACKAGES = {
    "cc": "gcc",
    "c++": "g++",
    "make": "make",
    "cmake": "cmake",
    "ninja": "ninja-build",
    "ccache": "ccache",
}
LEAST_GIT = (2, 32)
_KNOBS = {
    "absent": "no such knob, as on most virtual machines",
    "already": "{}, as abtool wants it",
    "settable": "{}; abtool fixes it while it measures",
    "refused": "{}, and abtool cannot change it",
}


class Check(NamedTuple):
    name: str
    finding: str
    fix: str = ""
    """A shell command. Empty when there is no problem, or nothing to be done about it."""


def checks(progress: Progress) -> Iterator[Check]:
    """Each as soon as it is known: the last takes NOISE_SECONDS."""
    everything = topology.choose(topology.cores())
    yield Check(
        "CPU",
        f"{cpu.model()}; one thread runs on CPU {topology.choose(1)[0]}, "
        f"all threads on {', '.join(map(str, everything))}",
    )
    for knob in knobs.survey(everything):
        yield Check(knob.name, _KNOBS[knob.state].format(knob.found), knob.fix)
    yield _priority()
    yield _engine()
    yield _git()
    tools = Workshop(LocalRuntime(), Recipe(), progress).tools
    for tool, package in PACKAGES.items():
        if tool in tools:
            yield Check(tool, tools[tool].partition("\t")[2])
        else:
            yield Check(tool, "not on PATH, and local builds may want it", _install(package))
    yield _noise(progress)


def _install(package: str) -> str:
    return f"sudo {'dnf' if shutil.which('dnf') else 'apt-get'} install {package}"


def _priority() -> Check:
    with priority.raised() as allowed:
        if allowed:
            return Check("priority", "benchmarks run ahead of other programs")
    fix = f"sudo prlimit --nice={20 - NICENESS} --pid $$"
    return Check("priority", "benchmarks share their CPU evenly with busy programs", fix)


def _engine() -> Check:
    try:
        client = engine.connect()
        with engine.engine_errors("ask the engine for its version"):
            return Check("engine", f"Docker API, engine {client.version()['Version']}")
    except EngineError as error:
        if "Permission denied" in str(error):
            return Check("engine", "its socket is closed to you", 'sudo usermod -aG docker "$USER"')
        if host := os.environ.get("DOCKER_HOST"):
            return Check("engine", f"none to use at {host}", "unset DOCKER_HOST")
        fix = "sudo systemctl start docker" if shutil.which("dockerd") else _install("docker.io")
        return Check("engine", "none answers, so git refs are built without a container", fix)


def _git() -> Check:
    if not shutil.which("git"):
        return Check("git", "not on PATH", _install("git"))
    version = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < LEAST_GIT:
        return Check("git", f"{version}, and abtool needs 2.32", _install("git"))
    return Check("git", version)


def _noise(progress: Progress) -> Check:
    """The same code on both sides, for a fixed time."""
    side = f"python:{sys.executable}"
    with tempfile.TemporaryDirectory(prefix="abtool-") as folder:
        options = Options(
            a=side,
            b=side,
            folder=Path(folder),
            benches=[str(shipped("recipes") / "noise.py")],
            threshold=0,
            budget=NOISE_SECONDS,
        )
        (row,) = compare(options, progress).benchmarks
    busy = "ps -eo pcpu,pid,comm --sort=-pcpu | head  # and stop what is busy"
    if not row.interval:
        return Check("noise floor", f"too few rounds in {NOISE_SECONDS} s to tell", busy)
    radius = math.sqrt(row.interval[1] / row.interval[0]) - 1
    finding = f"this machine resolves {radius * 100:.2g}% in {NOISE_SECONDS} s"
    return Check("noise floor", finding, busy if radius > Options.threshold else "")
