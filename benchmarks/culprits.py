"""How often abtool and its peers name the right commit, and at what cost. Run it alone:

    pip install asv virtualenv git-bayesect
    python benchmarks/culprits.py

All of it takes about 45 minutes. Each run gets a new history with its culprits at random, the same
for every tool, and no tool has anything built or cached.
"""

import argparse
import contextlib
import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import planted
from verdicts import compiling

COLUMNS = [
    "Trial",
    "Tool",
    "Runs right",
    "Builds between the ends: mean (most)",
    "Seconds: median (longest)",
]


def run(history, *command):
    folder = history.folder
    env = {"HOME": str(folder.parent), "ABTOOL_CACHE_DIR": str(folder.parent / "cache")}
    env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    return done.stdout + done.stderr


def find(pattern, output):
    if found := re.search(pattern, output):
        return found[1]
    sys.exit(f"no answer in:\n{output[-2000:]}")


# Each tool is set up, untimed, and returns a function that gives its culprits and its builds.


def abtool(history, files):
    options = [f"--{'bench' if name == 'bench.py' else 'case'}={name}" for name in files]
    saved = history.folder.parent / "result.json"

    def once():
        command = ["-P", "-m", "abtool", "bisect", "a", "b", "--runtime=local", f"--json={saved}"]
        output = run(history, sys.executable, *command, *options)
        result = json.loads(saved.read_text()) if saved.exists() else sys.exit(output)
        named = sorted((culprit["name"], culprit["commits"]) for culprit in result["culprits"])
        builds = sum(step["built"] for step in result["bisection"]["steps"])
        return [commit for _, commits in named for commit in commits], builds

    return once


def script(name):
    return ["sh", "-c", f"echo building; {planted.BUILD} || exit 125; python {name}"]


def git_bisect(history, files):
    def once():
        named, builds = [], 0
        for name in files:
            run(history, "git", "bisect", "start", "b", "a")
            output = run(history, "git", "bisect", "run", *script(name))
            run(history, "git", "bisect", "reset")
            named.append(find(r"(\w+) is the first bad commit", output))
            builds += output.splitlines().count("building")
        return named, builds

    return once


def git_bayesect(history, files):
    """With its defaults, so it stops at 95%."""

    def once():
        run(history, "git-bayesect", "start", "--old=a")
        output = run(history, "git-bayesect", "run", *script(*files))
        return [find(r"converged to (\w+)", output)], None

    return once


def asv_find(history, files):
    """With its fork server."""
    settings = {"version": 1, "project": "work", "repo": ".", "branches": ["main"]}
    settings |= {"environment_type": "virtualenv", "benchmark_dir": "for_asv"}
    settings |= {
        "build_command": [f"/usr/bin/env {planted.BUILD}"],
        "uninstall_command": [],
        "build_cache_size": 0,
    }
    settings |= {"install_command": ["/bin/cp {build_dir}/lib.so {env_dir}/"]}
    (history.folder / "asv.conf.json").write_text(json.dumps(settings))
    run(history, "asv", "machine", "--yes")
    run(history, "asv", "setup")

    def once():
        output = run(history, "asv", "find", "--launch-method=forkserver", "a..b", "time_work")
        return [find(r"regression found: (\w+)", output)], output.count("For work commit") - 2

    return once


def one(draw):
    return [draw()]


FOUR = [f"always{number}.py" for number in range(4)]
# For each: its files, how its culprits are drawn, whether it is loaded; each tool and its runs.
TRIALS = {
    "deterministic": (["always0.py"], one, False, [(abtool, 20), (git_bisect, 20)]),
    "four": (FOUR, lambda draw: [draw() for _ in FOUR], False, [(abtool, 5), (git_bisect, 5)]),
    "four-shared": (FOUR, lambda draw: [draw()] * 4, False, [(abtool, 5), (git_bisect, 5)]),
    "slowdown": (["bench.py"], one, True, [(abtool, 20), (asv_find, 10)]),
    "flaky": (["sometimes.py"], one, False, [(abtool, 20), (git_bayesect, 20)]),
}


def row(folder, args, trial, tool, runs):
    files, culprits, loaded, _ = TRIALS[trial]
    right, builds, seconds = 0, [], []
    for number in range(math.ceil(runs * args.share)):
        draw = partial(random.Random(f"{args.seed} {trial} {number}").randint, 2, args.commits)
        history = planted.history(folder / "run/project", args.commits, args.files, culprits(draw))
        once = tool(history, files)
        with compiling(folder) if loaded else contextlib.nullcontext():
            start = time.monotonic()
            named, built = once()
            seconds.append(time.monotonic() - start)
        builds += [built] * (built is not None)
        if len(named) == len(files) and all(map(str.startswith, history.culprits, named)):
            right += 1
        else:
            print(
                f"{tool.__name__}, run {number}: {named}, not {history.culprits}", file=sys.stderr
            )
        shutil.rmtree(folder / "run")
    return [
        trial,
        tool.__name__.replace("_", " "),
        f"{right} of {len(seconds)}",
        f"{statistics.mean(builds):.1f} ({max(builds)})" if builds else "",
        f"{statistics.median(seconds):.1f} ({max(seconds):.1f})",
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trial", action="append", choices=TRIALS, help="default: all")
    parser.add_argument("--share", type=float, default=1, help="of the usual number of runs")
    parser.add_argument("--commits", type=int, default=256)
    parser.add_argument("--files", type=int, default=16, help="in the library")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for trial in args.trial or TRIALS:
            for tool, runs in TRIALS[trial][-1]:
                print("|", " | ".join(row(Path(folder), args, trial, tool, runs)), "|", flush=True)


if __name__ == "__main__":
    main()
