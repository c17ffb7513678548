"""From the times of successive slices: when a benchmark has warmed up, settled, or stalled.

A neighbour can slow a CPU by half for many slices on end, but it slows both sides.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

BEYOND_A_NEIGHBOUR = 1.7
STALL = 1.4
SETTLED = 1.04


class Slice(NamedTuple):
    calls: int
    seconds: float

    @property
    def per_call(self) -> float:
        return self.seconds / self.calls


def total(slices: Sequence[Slice]) -> Slice:
    return Slice(sum(s.calls for s in slices), sum(s.seconds for s in slices))


class Scatter(NamedTuple):
    """Of the log ratios of one pair's turns."""

    mean: float
    variance: float


def scatter(a: Sequence[Slice], b: Sequence[Slice]) -> Scatter:
    logs = [math.log(y.per_call / x.per_call) for x, y in zip(a, b, strict=True)]
    return Scatter(statistics.fmean(logs), statistics.variance(logs) if len(logs) > 1 else math.inf)


def processes_differ_most(pairs: Sequence[Scatter]) -> bool:
    """Whether the pairs differ more from each other than the turns of one pair do."""
    if len(pairs) < 3:
        return False
    means, variances = zip(*pairs[-30:], strict=True)
    return bool(statistics.variance(means) > statistics.fmean(variances))


def cold_turns(a: Sequence[Slice], b: Sequence[Slice]) -> int:
    """How many of the first turns are warm-up, of sides that took turns. At most half.

    From the middle backwards, each stretch is held against all that came after it. Means are
    compared, so a compilation on the twentieth call is warm-up, and a cost that recurs is not.
    """
    end = len(a) // 2
    while end:
        start = end // 2
        excess = [total(side[start:end]).per_call / total(side[end:]).per_call for side in (a, b)]
        tolerance = 1.04 + 1 / (end - start)
        if max(excess) > min(BEYOND_A_NEIGHBOUR, tolerance * max(min(excess), 1)):
            break
        end = start
    return end


def has_stall(slices: Sequence[Slice]) -> bool:
    """Whether a slice stands out from those before and after it."""
    times = [s.per_call for s in slices]
    return any(times[i] > STALL * max(times[i - 1 : i + 2 : 2]) for i in range(1, len(times)))


def unsettled_slices(turns: Sequence[Sequence[Slice]]) -> int:
    """How many slices at the start of a side's long turn are slower than its last, as a rule."""
    for index in range(len(turns[0])):
        if statistics.median(t[index].per_call / t[-1].per_call for t in turns) < SETTLED:
            break
    return index
