"""Seeded simulations: how often the rules are wrong, when they are used as the runners use them."""

import numpy as np
import pytest

from abtool.stats import failures
from abtool.stats.failures import Round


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
