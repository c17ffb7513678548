"""Seeded simulations: how often the rules are wrong, when they are used as the runners use them."""

import numpy as np
import pytest

from abtool.stats import failures, ratios
from abtool.stats.failures import Round
from abtool.stats.ratios import Estimate


def test_an_interval_by_hand():
    # Log ratios 0.09, 0.1 and 0.11. The first look spends 5% / 7, and t(2) has a closed form.
    level = 1 - 0.05 / 7
    radius = level * np.sqrt(2 / (1 - level**2)) * 0.01 / np.sqrt(3)
    found = ratios.estimate([2, 2, 2], list(2 * np.exp([0.09, 0.1, 0.11])), 1)
    assert found.ratio == pytest.approx(np.exp(0.1))
    assert found.interval == pytest.approx((np.exp(0.1 - radius), np.exp(0.1 + radius)))
    assert ratios.estimate([1, 1], [2, 2], 1) == (2, None)


@pytest.mark.parametrize("comparisons", [1, 10])
def test_intervals_hold_at_every_look_and_for_the_whole_report(comparisons):
    rng, reports = np.random.default_rng(0), 1000 // comparisons

    def ever_misses():
        b = 1.03 * np.exp(rng.normal(0, 0.02, 20))
        looks = (ratios.estimate([1] * n, b[:n], comparisons).interval for n in range(3, 21))
        return any(not low <= 1.03 <= high for low, high in looks)

    wrong = sum(any(ever_misses() for _ in range(comparisons)) for _ in range(reports))
    assert wrong / reports <= 0.05


@pytest.mark.parametrize(
    ("ratio", "interval", "verdict"),
    [
        (1.03, (1.011, 1.05), "slower"),
        (1.03, (1.009, 1.05), "undecided"),
        (1.018, (1.012, 1.025), "undecided"),
        (1.015, (1.012, 1.019), "same"),
        (0.97, (0.95, 0.989), "faster"),
        (1.0, (0.97, 1.01), "undecided"),
        (5.0, None, "undecided"),
    ],
)
def test_verdicts_at_two_percent(ratio, interval, verdict):
    assert ratios.judge(Estimate(ratio, interval), 0.02) == verdict


def verdicts(fails_a, fails_b, runs, cases=2000):
    """Each `fails` draws the failures of one round. Returns the verdicts of the cases."""
    rng, found = np.random.default_rng(0), []
    for _ in range(cases):
        rounds, final = [], False
        while not final:
            rounds.append(Round(runs, fails_a(rng, runs), fails_b(rng, runs)))
            verdict, final = failures.judge(rounds)
        found.append(verdict)
    return found


def by_chance(rate):
    return lambda rng, runs: rng.binomial(runs, rate)


def by_layout(rng, runs):
    """Half of all processes have the memory layout in which it fails, and so have their forks."""
    return runs * rng.integers(2)


@pytest.mark.parametrize("runs", [1, 20])
@pytest.mark.parametrize("fails", [by_chance(0.05), by_chance(0.2), by_chance(0.5), by_layout])
def test_equally_flaky_sides_are_rarely_a_regression(fails, runs):
    assert verdicts(fails, fails, runs, 10_000).count("regressed") <= 100


def test_a_new_failure_in_one_run_of_five_is_found():
    assert verdicts(by_chance(0), by_chance(0.2), 20).count("regressed") >= 1950
    assert verdicts(by_chance(0.2), by_chance(0), 20).count("fixed") >= 1950


def test_failing_far_more_often_is_found():
    assert verdicts(by_chance(0.1), by_chance(0.6), 20).count("regressed") >= 1980
