"""How often abtool and its peers are right, and how soon. Run it alone on the machine:

    pip install torch asv virtualenv pyperf    # and hyperfine, from the system's packages
    python benchmarks/verdicts.py

All of it takes about two and a half hours. It prints a Markdown row for each tool as it goes.
"""

import argparse
import collections
import contextlib
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import scenarios
from tools import abtool, asv, hyperfine, pyperf

# For each: the scenarios that the runs cycle through; then each tool, its setting and its runs.
TRIALS = {
    "torch": (
        [scenarios.operators],
        [(abtool, {}, 20), *((asv, {"rounds": n}, runs) for n, runs in ((12, 2), (36, 1)))],
    ),
    "torch-pyperf": ([scenarios.operators], [(pyperf, {"count": 2}, 1)]),
    "held-out": (
        [partial(scenarios.operators, which="held-out")],
        [(abtool, {}, 2), (asv, {"rounds": 12}, 1)],
    ),
    "no-change-12": (
        [partial(scenarios.kernels, count=12)],
        [(abtool, {}, 50), (asv, {"rounds": 2}, 5)],
    ),
    "no-change-500": (
        [partial(scenarios.kernels, count=500)],
        [(abtool, {}, 1), (asv, {"rounds": 2}, 1)],
    ),
    "one-percent": (
        [partial(scenarios.operators, which="held-out", only=n) for n in range(10)],
        [(abtool, {}, 10), (asv, {"rounds": 12}, 3)],
    ),
    "commands": (
        [scenarios.commands],
        [(abtool, {}, 20), *((hyperfine, {"runs": n}, 10) for n in (100, 300))],
    ),
}
COLUMNS = ["Trial", "Machine", "Tool", "Runs all right", "Found", "False alarms", "Undecided"]
COLUMNS += ["Runs whose intervals all held", "Seconds: median (longest)"]


@contextlib.contextmanager
def compiling(folder):
    """A compiler at work on every CPU."""
    source = folder / "load.cpp"
    source.write_text('#include <regex>\nint main() { return std::regex("a+").mark_count(); }\n')
    loop = ["sh", "-c", 'while c++ -O2 -S "$0" -o /dev/null; do :; done', source]
    loads = [
        subprocess.Popen(["taskset", "-c", str(cpu), *loop], process_group=0)
        for cpu in os.sched_getaffinity(0)
    ]
    try:
        yield
        if any(load.poll() is not None for load in loads):
            sys.exit("the load stopped")
    finally:
        for load in loads:
            os.killpg(load.pid, signal.SIGTERM)
            load.wait()


def score(found, planted):
    counts = collections.Counter(right=1)
    for name, (verdict, _) in found.items():
        truth = "slower" if planted[name] > 1 else "same"
        counts["planted"] += truth == "slower"
        counts["found"] += truth == verdict == "slower"
        counts["false"] += verdict in ("slower", "faster") and verdict != truth
        counts["undecided"] += verdict == "undecided"
        counts["right"] &= verdict == truth
    if intervals := {name: interval for name, (_, interval) in found.items() if interval}:
        counts["claimed"] = 1
        counts["held"] = int(all(low <= planted[n] <= high for n, (low, high) in intervals.items()))
    return counts


def row(made, tool, setting, runs):
    ready = [(scenario, tool(scenario, **setting)) for scenario in made[:runs]]
    counts, seconds = collections.Counter(), []
    for number in range(runs):
        scenario, once = ready[number % len(ready)]
        start = time.monotonic()
        found = once()
        seconds.append(time.monotonic() - start)
        counts.update(score(found, scenario.planted))
        for name, (verdict, interval) in found.items():
            one = score({name: (verdict, interval)}, scenario.planted)
            if not one["right"] or one["held"] < one["claimed"]:
                print(tool.__name__, number, name, verdict, interval or "", file=sys.stderr)
    return [
        " ".join([tool.__name__, *(f"{key}={value}" for key, value in setting.items())]),
        f"{counts['right']} of {runs}",
        f"{counts['found']} of {counts['planted']}" if counts["planted"] else "",
        counts["false"],
        counts["undecided"],
        f"{counts['held']} of {runs}" if counts["claimed"] else "",
        f"{statistics.median(seconds):.1f} ({max(seconds):.1f})",
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trial", action="append", choices=TRIALS, help="default: all")
    parser.add_argument("--machine", action="append", choices=["quiet", "loaded"])
    parser.add_argument("--share", type=float, default=1, help="of the usual number of runs")
    args = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["ABTOOL_CACHE_DIR"] = str(folder / "cache")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs
        for trial in args.trial or TRIALS:
            makers, tools = TRIALS[trial]
            made = [make(folder / f"{trial}-{number}") for number, make in enumerate(makers)]
            for machine in args.machine or ["quiet", "loaded"]:
                with compiling(folder) if machine == "loaded" else contextlib.nullcontext():
                    for tool, setting, runs in tools:
                        cells = row(made, tool, setting, math.ceil(runs * args.share))
                        print("|", " | ".join(map(str, [trial, machine, *cells])), "|", flush=True)


if __name__ == "__main__":
    main()
