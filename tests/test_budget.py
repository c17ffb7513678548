"""Who gets the rounds when time is short."""

import math
import time
from types import SimpleNamespace

import pytest

from abtool.measure.benchmarks import BenchmarkRunner
from abtool.measure.limits import Limits


def series(name, cost, rounds, differs=False):
    return SimpleNamespace(
        name=name, pair_seconds=cost, rounds=rounds, seems_to_differ=lambda _: differs
    )


@pytest.mark.parametrize(
    ("seconds", "suspect_rounds", "cheap_rounds", "expected"),
    [
        (math.inf, 1, 1, "suspect cheap cheap cheap dear new"),
        (30, 1, 1, "suspect new"),
        (30, 20, 1, "cheap cheap cheap new"),
        (30, 20, 20, "new"),
    ],
)
def test_suspects_come_first_and_then_the_cheap(seconds, suspect_rounds, cheap_rounds, expected):
    limits = Limits(60, time.monotonic() + seconds)
    runner = BenchmarkRunner(
        SimpleNamespace(start_seconds=1),
        limits,
        SimpleNamespace(threshold=0.02),
        {},
        _comparisons=6,
    )
    everything = [
        series("suspect", 9, suspect_rounds, differs=True),
        *(series("cheap", 0.1, cheap_rounds) for _ in range(3)),
        series("dear", 9, 1),
        series("new", 0, 0),
    ]
    assert " ".join(one.name for one in runner._most_urgent(everything)) == expected
