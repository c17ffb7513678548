"""Records tests/fixtures/noise.json: the rounds of twelve PyTorch operators, equal on both sides.

About half of the rounds are from a quiet machine, and the others from a loaded one.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import scenarios
import tools
from verdicts import compiling

from abtool.jobs.compare import Options, compare
from abtool.measure import benchmarks

benchmarks.STARTS_A_ROUND, benchmarks.PASSES_A_ROUND = 0, 2  # many rounds, of few pairs
recorded = {}
with tempfile.TemporaryDirectory() as temporary:
    scenario = scenarios.operators(Path(temporary, "project"))
    os.environ.update(scenario.env)
    path, side = tools.bench_file(scenario), f"python:{sys.executable}"
    for machine in (contextlib.nullcontext(), compiling(Path(temporary))):
        with machine:
            result = compare(Options(a=side, b=side, benches=[path], threshold=0, budget=100))
        for name, row in zip(scenario.planted, result.benchmarks, strict=True):
            recorded.setdefault(name, []).extend(
                [[round(seconds * 1e9) for seconds in forks] for forks in both]
                for both in zip(row.a.forks, row.b.forks, strict=True)
            )
lines = [f'"{name}":{json.dumps(rounds, separators=",:")}' for name, rounds in recorded.items()]
target = Path(__file__).parents[1] / "tests/fixtures/noise.json"
target.write_text("{\n" + ",\n".join(lines) + "\n}\n")
