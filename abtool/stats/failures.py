"""From counts of failures to the verdict of a case.

The unit of evidence is a round: some runs of the case on each side, forked from one fresh
interpreter a side. Forks share its memory layout, on which a fault may depend, so runs inside a
round are not independent. Rounds are.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

CLEAN_ROUNDS = 4
"""Equal sides split cleanly (one always fails, the other never) in at most 1 round of 4."""
ERROR = 0.005
QUIET_RUNS, QUIET_ROUNDS = 100, 25
"""With no difference for this long, it is given up. Rounds count while one side never failed."""
MOST_ROUNDS = 100
_WIN_RATES = (0.98, 0.8)

Verdict = Literal["fixed", "regressed", "failing", "passing", "flaky"]


class Round(NamedTuple):
    runs: int
    a: int
    b: int
    """`a` and `b` count failures, out of `runs` on each side."""


class Judgement(NamedTuple):
    verdict: Verdict
    final: bool
    """False while the sides seem to differ: more rounds could change the verdict."""


def splits_cleanly(rounds: Sequence[Round]) -> bool:
    return all((r.a, r.b) == (0, r.runs) for r in rounds) or all(
        (r.a, r.b) == (r.runs, 0) for r in rounds
    )


def judge(rounds: Sequence[Round], unsteady: int = 1) -> Judgement:
    """`unsteady` counts the report's cases with mixed outcomes: they share ERROR between them."""
    if not any(r.a or r.b for r in rounds):
        return Judgement("passing", True)
    if all(r.a == r.b == r.runs for r in rounds):
        return Judgement("failing", True)
    if splits_cleanly(rounds):
        if len(rounds) < CLEAN_ROUNDS:
            return Judgement("flaky", False)
        return Judgement("regressed" if rounds[0].b else "fixed", True)
    worse = sum(r.b > r.a for r in rounds)
    better = sum(r.b < r.a for r in rounds)
    evidence = max(_evidence(worse, better), _evidence(better, worse))
    if evidence >= max(unsteady, 1) / ERROR:
        return Judgement("regressed" if worse > better else "fixed", True)
    balanced = min(worse, better) >= 2 and evidence < 0.5
    quiet = list(itertools.takewhile(lambda r: r.a == r.b, reversed(rounds)))
    one_sided = not any(r.a for r in rounds) or not any(r.b for r in rounds)
    given_up = len(quiet) >= QUIET_ROUNDS if one_sided else sum(r.runs for r in quiet) >= QUIET_RUNS
    return Judgement("flaky", balanced or given_up or len(rounds) >= MOST_ROUNDS)


def _evidence(wins: int, losses: int) -> float:
    """A sequential sign test: the likelihood ratio against a fair coin, mixed over two biases.

    When the sides are alike it is a martingale of mean 1, so by Ville's inequality it ever
    reaches 1 / e with probability at most e.
    """
    ratios = [(2 * p) ** wins * (2 - 2 * p) ** losses for p in _WIN_RATES]
    return math.fsum(ratios) / len(ratios)
