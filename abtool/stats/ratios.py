"""From paired timings to a ratio, an interval and a verdict."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

CONFIDENCE = 0.95
LEAST_PAIRS = 3


class Estimate(NamedTuple):
    ratio: float
    interval: tuple[float, float] | None


def estimate(a: Sequence[float], b: Sequence[float], comparisons: int) -> Estimate:
    """B's time over A's, from one figure a side for each independent pair of processes.

    The interval is Student's, on the log ratios. The report's 5% of error is split evenly over
    its comparisons, and each one's share over the looks that it may get: the look at n pairs
    spends 6 / ((n + 3)(n + 4)), which sums to 1 from n = 3 on. By the union bound all intervals
    hold at once, at every look, so sampling may stop whenever it likes.
    """
    # Slow to import, and not needed to start measuring.
    import numpy as np
    from scipy.special import stdtrit

    logs = np.log(np.divide(b, a))
    n, mean = len(logs), logs.mean()
    if n < LEAST_PAIRS:
        return Estimate(float(np.exp(mean)), None)
    error = (1 - CONFIDENCE) / comparisons * 6 / ((n + 3) * (n + 4))
    radius = min(-stdtrit(n - 1, error / 2) * logs.std(ddof=1) / np.sqrt(n), 500.0)
    return Estimate(
        float(np.exp(mean)), (float(np.exp(mean - radius)), float(np.exp(mean + radius)))
    )


def judge(found: Estimate, threshold: float) -> Literal["slower", "faster", "same", "undecided"]:
    """The threshold is taken on the faster side's time: swapping the sides mirrors the verdict."""
    if found.interval is None:
        return "undecided"
    low, high = found.interval
    full, half = 1 + threshold, 1 + threshold / 2
    if found.ratio > full and low > half:
        return "slower"
    if found.ratio < 1 / full and high < 1 / half:
        return "faster"
    return "same" if 1 / full <= low and high <= full else "undecided"
