"""What the tools are asked to compare, and what the right answers are."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads")
HALF_SLOWED = [0, 0.03, 0, 0.05, 0, 0.15] * 2
LOOPS = [
    "y[i] = y[i] * 0.5f + x[i];",
    "sum += x[i] * x[(i * 7) % size];",
    "if (x[i] > 0.5f) sum += x[i]; else y[i] = sum;",
    "y[i] = x[i] / (1 + x[size - 1 - i]);",
]
WORK = """
#include <stdlib.h>
volatile long more = %d;
int main(int count, char **words) {
    unsigned long state = count;
    for (long i = 10000000 + atoi(words[1]) * more; i; i--) state = state * 31 + (state >> 7);
    return !state;
}
"""


@dataclass
class Scenario:
    folder: Path
    """A git repository with the tags `a` and `b`."""
    planted: dict[str, float]
    """B's true time over A's, for each benchmark."""
    sides: list[str]
    """As abtool takes them."""
    module: str = ""
    """In `workloads`. Without one, the benchmarks are commands."""
    env: dict[str, str] = field(default_factory=dict)
    side_envs: tuple[dict[str, str], ...] = ({}, {})
    """What makes a side, for the tools that do not build it."""
    threshold: float = 0.02


def operators(folder, which="tuned", only=None):
    """Twelve PyTorch operators, half of them slowed; or `only` that one, slowed by 1%."""
    shares = HALF_SLOWED if only is None else [0.01] * 12
    env = {"OPERATORS": which, "PLANTED": " ".join(map(str, shares))}
    _commit(folder, {}, {})
    shutil.copy(WORKLOADS / "operators.py", folder)
    listing = [sys.executable, "-c", "import operators; print(*operators.NAMES)"]
    names = subprocess.check_output(listing, cwd=folder, env=env, text=True).split()
    planted = {name: 1 + share for name, share in zip(names, shares, strict=True)}
    return Scenario(
        folder,
        planted if only is None else {names[only]: 1.01},
        [f"python:{sys.executable}"] * 2 + ["--b-env=SLOWED=1"],
        "operators",
        env,
        ({}, {"SLOWED": "1"}),
        0.02 if only is None else 0.005,
    )


def kernels(folder, count):
    """A C library, built twice from sources that differ in a version string."""
    source = "static float x[9000], y[9000];\n"
    source += "void fill(void) { for (int i = 0; i < 9000; i++) x[i] = i * 37 % 101 / 101.f; }\n"
    for number in range(count):
        source += (
            f"int k{number}(void) {{ float sum = 0; const int size = {1000 + number * 613 % 8000};"
            " for (int pass = 0; pass < 20; pass++) for (int i = 0; i < size; i++)"
            f" {{ {LOOPS[number % 4]} }} return sum; }}\n"
        )
    versions = [{"kernels.c": f'{source}const char *version = "{side}";\n'} for side in "ab"]
    trees = _built(folder, versions, "cc -O2 -shared -fPIC kernels.c -o kernels.so")
    shutil.copy(WORKLOADS / "kernels.py", folder)
    planted = {f"k{number}": 1.0 for number in range(count)}
    return Scenario(folder, planted, ["a", "b"], "kernels", {"KERNELS": str(count)}, trees)


def commands(folder):
    """A program, of which one of two invocations does 3% more work in B."""
    versions = [{"work.c": WORK % more} for more in (1, 300_000)]
    table = '[commands]\n0 = "./work 0"\n1 = "./work 1"\n'
    trees = _built(folder, versions, "cc -O2 work.c -o work", table)
    return Scenario(folder, {"0": 1.0, "1": 1.03}, ["a", "b"], side_envs=trees)


def _built(folder, versions, command, more=""):
    recipe = {"abtool.toml": f'[build]\ncommand = "{command}"\n{more}'}
    _commit(folder, *(recipe | files for files in versions))
    trees = [folder.with_name(f"{folder.name}-{side}") for side in "ab"]
    for side, tree in zip("ab", trees, strict=True):
        _git(folder, "worktree", "add", tree, side)
        subprocess.run(command, shell=True, cwd=tree, check=True)
    return tuple({"ABTOOL_TREE": str(tree)} for tree in trees)


def _commit(folder, *versions):
    folder.mkdir()
    _git(folder, "init", "--initial-branch=main")
    for side, files in zip("ab", versions, strict=True):
        for name, text in files.items():
            (folder / name).write_text(text)
        _git(folder, "add", "--all")
        _git(folder, "commit", "--allow-empty", "-m", side)
        _git(folder, "tag", side)


def _git(folder, *arguments):
    identity = ["-c", "user.name=abtool", "-c", "user.email=abtool@abtool.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
