"""Running the benchmarks, with fresh interpreters each round, until each is decided."""

import math
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from abtool import results
from abtool.errors import GraftError
from abtool.measure.collect import Item
from abtool.measure.limits import Limits
from abtool.measure.runner import Runner
from abtool.measure.series import Series
from abtool.measure.workers import Setup, WorkerLostError, Workers, by_setup
from abtool.progress import Advance
from abtool.stats import ratios

DEFAULT_SECONDS, DEFAULT_ROUNDS = 60.0, 20
"""With no budget, measuring stops once it has had both."""
OVERTIME = 4
"""A benchmark whose verdict is within reach gets this many times as much."""
DEFAULT_SECONDS_EACH = 900.0
"""A benchmark that has cost this much gets no more rounds than a difference needs."""
STARTS_A_ROUND, PASSES_A_ROUND = 5, 3
"""A round measures for no longer than this many of its starts and passes over the benchmarks."""


@dataclass
class BenchmarkRunner:
    """Adds a row to the result for each benchmark, or the reason why it has none."""

    workers: Workers
    limits: Limits
    result: results.Result
    cpus: dict[int, list[int]]
    """For each thread count."""
    pinned: bool = True
    priority_raised: bool = True
    _comparisons: int = 0
    _rounds: int = 0

    def run(self, items: Sequence[Item], advance: Advance) -> None:
        everything = [Series(item, n, len(self.cpus) > 1) for item in items for n in self.cpus]
        self.result.benchmarks = [series.row for series in everything]
        for series in everything:
            if reason := series.item.why_not_here:
                self._leave_out(series, reason)
        self._comparisons, start = len(self.result.benchmarks), time.monotonic()

        def show() -> None:
            left = sum(series.open for series in everything) * max(DEFAULT_ROUNDS - self._rounds, 1)
            advance(DEFAULT_ROUNDS * len(everything) - left, DEFAULT_ROUNDS * len(everything))

        while undecided := [s for s in everything if self._gets_a_round(s, start)]:
            for setup, group in _groups(undecided):
                try:
                    self._round(setup, group, show)
                except (GraftError, WorkerLostError) as error:  # what is known so far stands
                    self.result.errors.append(str(error))
                    for series in group:
                        series.open = False
            self._rounds += 1
        self.result.notes += filter(None, (series.close() for series in everything))
        self.result.suites = _suites(self.result.benchmarks)
        if untimed := sum(r.verdict == "undecided" and not r.ratio for r in self.result.benchmarks):
            self.result.notes.append(
                f"The budget ran out before {untimed} of the benchmarks had been timed."
            )

    def _gets_a_round(self, series: Series, start: float) -> bool:
        if not series.open or math.isfinite(self.limits.deadline):
            return series.open and not self._is_too_late(series)
        if series.has_an_unconfirmed_failure:
            return True
        if series.seconds > DEFAULT_SECONDS_EACH:
            return self._rounds < ratios.rounds_to_flag(self._comparisons)
        used = min(self._rounds / DEFAULT_ROUNDS, (time.monotonic() - start) / DEFAULT_SECONDS)
        return used < 1 or (
            used < OVERTIME and series.is_within_reach(self._comparisons, self.result.threshold)
        )

    def _is_too_late(self, series: Series) -> bool:
        return self.limits.out_of_time and not series.has_an_unconfirmed_failure

    def _round(self, setup: Setup, group: Sequence[Series], show: Callable[[], None]) -> None:
        if all(map(self._is_too_late, group)):
            return
        self.workers.renew(setup)
        spent = dict.fromkeys(group, 0.0)
        for series in group:
            if not series.is_calibrated:
                self._pair(series)
                if series.imports_itself or not series.open:
                    continue
            spent[series] = self._pair(series)
            show()
        self._further_pairs({series: spent[series] for series in group if series.forks})
        for series in group:
            if series.open:
                series.end_round(self._comparisons, self.result.threshold)

    def _further_pairs(self, spent: dict[Series, float]) -> None:
        """For the benchmarks whose processes differ too much for one pair a round to decide."""
        start, threshold = self.workers.start_seconds, self.result.threshold
        noises = {series: series.noise(threshold) for series in spent}
        allowance = STARTS_A_ROUND * start
        if all(math.isfinite(noise.size) for noise in noises.values()):
            allowance += PASSES_A_ROUND * sum(spent.values())
        while spent and sum(spent.values()) < allowance and not self.limits.out_of_time:
            costs = [seconds / series.forks for series, seconds in spent.items()]
            wanted = ratios.forks_wanted(
                list(noises.values()), costs, start, self._rounds, self._comparisons
            )
            needs = {s: n / s.forks for s, n in zip(spent, wanted, strict=True) if n > s.forks}
            if not needs:
                break
            # One that may never be decided must not starve the others.
            series = max(needs, key=lambda s: (spent[s] < allowance / 4, needs[s]))
            spent[series] += self._pair(series)
            noises[series] = series.noise(threshold)

    def _pair(self, series: Series) -> float:
        """Returns the seconds that it took."""
        if self._is_too_late(series):
            return 0.0
        start, timeout, has_hung = time.monotonic(), self.limits.timeout, series.hangs
        if has_hung:
            timeout = self.limits.timeout_after_a_hang(series.longest)
        runners = [Runner(self.workers[side], timeout) for side in (0, 1)]
        how = {"cpus": self.cpus[series.threads], "seed": random.getrandbits(32)}
        try:
            series.run_pair(runners, series.item.request | how)
        except (GraftError, WorkerLostError) as error:
            self._leave_out(series, "It could not be run: see the errors.")
            self.result.errors.append(f"{series.row.name}: {error}")
            self.workers.restart()
        else:
            if skipped := [r.ended for r in runners if r.ended and r.ended.outcome == "skipped"]:
                reason = skipped[0].detail or "It skipped itself."
                for side, runner in zip("AB", runners, strict=True):
                    if runner.ended and runner.ended.failed:
                        reason += f" ({side} did not skip it, and ended in {runner.ended.outcome})"
                self._leave_out(series, reason)
        self.pinned &= all(runner.pinned for runner in runners)
        self.priority_raised &= all(runner.priority_raised for runner in runners)
        took = time.monotonic() - start
        if not has_hung and any(r.ended and r.ended.outcome == "hang" for r in runners):
            # Or one hang would leave the others no time.
            self.limits = self.limits._replace(deadline=self.limits.deadline + took)
        series.seconds += took
        series.pair_seconds = took
        return took

    def _leave_out(self, series: Series, reason: str) -> None:
        series.open = series.imports_itself = False
        self.result.benchmarks.remove(series.row)
        self.result.not_exercised[series.row.name] = reason


class Sampler(BenchmarkRunner):
    """For a caller that judges the samples itself."""

    def sample(self, pairs: Mapping[Series, int]) -> None:
        """One round, with this many pairs of each."""
        self._pairs, self._comparisons = pairs, 1
        self.result.benchmarks = [series.row for series in pairs]
        for series in pairs:
            series.open = True
        for setup, group in _groups(list(pairs)):
            self._round(setup, group, lambda: None)

    def _further_pairs(self, spent: dict[Series, float]) -> None:
        for series in spent:
            for _ in range(series.forks, self._pairs[series]):
                if series.open and not series.imports_itself:
                    self._pair(series)


def _groups(undecided: Sequence[Series]) -> Iterator[tuple[Setup, list[Series]]]:
    for count in dict.fromkeys(series.threads for series in undecided):
        members = [series for series in undecided if series.threads == count]
        alone = [series for series in members if series.imports_itself]
        for setup, group in by_setup(s for s in members if not s.imports_itself).items():
            yield setup._replace(threads=count), group
        if alone:
            yield Setup(threads=count), alone


def _suites(rows: Sequence[results.Benchmark]) -> list[results.Suite]:
    members: dict[str, list[ratios.Estimate]] = {}
    for row in rows:
        if row.ratio:
            members.setdefault(row.suite, []).append(ratios.Estimate(row.ratio, row.interval))
    return [
        results.Suite(name=name, benchmarks=len(found), **ratios.geometric_mean(found)._asdict())
        for name, found in members.items()
    ]
