"""Running the benchmarks, a fresh pair of processes each round, until each is decided."""

import itertools
import math
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abtool import results
from abtool.errors import GraftError
from abtool.machine import cpu
from abtool.measure import pair
from abtool.measure.collect import Item
from abtool.measure.limits import Limits
from abtool.measure.pair import Runner
from abtool.measure.series import Series
from abtool.measure.workers import Setup, WorkerLostError, Workers, by_setup
from abtool.progress import Advance

DEFAULT_SECONDS = 60.0
DEFAULT_ROUNDS = 20
"""With no budget, measuring stops once it has had both this many rounds and DEFAULT_SECONDS."""


@dataclass
class BenchmarkRunner:
    """Adds a row to the result for each benchmark, or the reason why it has none."""

    workers: Workers
    limits: Limits
    result: results.Result

    def run(self, items: Sequence[Item], threads: Sequence[int], advance: Advance) -> None:
        everything = [Series(item, count, len(threads) > 1) for item in items for count in threads]
        self.result.benchmarks = [series.row for series in everything]
        for series in everything:
            if reason := series.item.why_not_here:
                self._leave_out(series, reason)
        comparisons, start = len(self.result.benchmarks), time.monotonic()
        for rounds in itertools.count():
            undecided = [series for series in everything if series.open]
            spent = rounds >= DEFAULT_ROUNDS and time.monotonic() - start > DEFAULT_SECONDS
            if (
                not undecided
                or self.limits.out_of_time
                or (spent and math.isinf(self.limits.deadline))
            ):
                break
            for setup, group in _groups(undecided, threads):
                for _ in self._round(setup, group, comparisons):
                    done = sum(
                        min(rounds, DEFAULT_ROUNDS - 1) if s.open else DEFAULT_ROUNDS
                        for s in everything
                    )
                    advance(done, DEFAULT_ROUNDS * len(everything))
        self.result.notes += filter(None, (series.close() for series in everything))
        if untimed := sum(r.verdict == "undecided" and not r.ratio for r in self.result.benchmarks):
            self.result.notes.append(
                f"The budget ran out before {untimed} of the benchmarks had been timed."
            )

    def _round(self, setup: Setup, group: Sequence[Series], comparisons: int) -> Iterator[None]:
        """Yields after each pair."""
        for series in group:
            if self.limits.out_of_time:
                return
            if series is group[0]:
                self.workers.renew(setup)
            try:
                runners = self._pair(series)
            except (GraftError, WorkerLostError) as error:
                self._leave_out(series, "It could not be run: see the errors.")
                self.result.errors.append(f"{series.row.name}: {error}")
                self.workers.restart()
                continue
            if skipped := [r.ended for r in runners if r.ended and r.ended.outcome == "skipped"]:
                self._leave_out(series, skipped[0].detail or "It skipped itself.")
            else:
                series.add(runners, comparisons, self.result.threshold)
            yield

    def _pair(self, series: Series) -> list[Runner]:
        timeout = (
            self.limits.timeout_after_a_hang(series.longest)
            if series.hangs
            else self.limits.timeout
        )
        runners = [Runner(self.workers[side], timeout) for side in (0, 1)]
        how = {"cpus": cpu.choose(series.threads), "seed": random.getrandbits(32)}
        pair.measure(runners, series.item.request | how)
        return runners

    def _leave_out(self, series: Series, reason: str) -> None:
        series.open = False
        self.result.benchmarks.remove(series.row)
        self.result.not_exercised[series.row.name] = reason


def _groups(
    undecided: Sequence[Series], threads: Sequence[int]
) -> Iterator[tuple[Setup, list[Series]]]:
    for count in threads:
        members = [series for series in undecided if series.threads == count]
        alone = [series for series in members if series.imports_itself]
        for setup, group in by_setup(s for s in members if not s.imports_itself).items():
            yield setup._replace(threads=count), group
        if alone:
            yield Setup(threads=count), alone
