"""Running the benchmarks, a fresh pair of processes each round, until each is decided."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abtool import results
from abtool.errors import GraftError
from abtool.machine import cpu
from abtool.measure import pair
from abtool.measure.collect import Item
from abtool.measure.pair import Runner
from abtool.measure.workers import Message, Setup, WorkerLostError, Workers, by_setup
from abtool.progress import Advance
from abtool.recipe.files import UserFile
from abtool.stats import ratios

DEFAULT_SECONDS = 60.0
DEFAULT_ROUNDS = 20
"""With no budget, measuring stops once it has had both this many rounds and DEFAULT_SECONDS."""
SECOND_CHANCES = 3
"""Fresh processes in which the other side may fail too, before a failure is one side's."""


@dataclass
class _Series:
    item: Item
    threads: int
    row: results.Benchmark
    open: bool = True

    @property
    def file(self) -> UserFile:
        return self.item.file


class BenchmarkRunner:
    """Adds a row to the result for each benchmark, or the reason why it has none."""

    def __init__(
        self, workers: Workers, timeout: float, deadline: float, result: results.Result
    ) -> None:
        self._workers, self._timeout, self._deadline, self._result = (
            workers,
            timeout,
            deadline,
            result,
        )

    def run(self, items: Sequence[Item], threads: Sequence[int], advance: Advance) -> None:
        everything = [_series(item, count, len(threads) > 1) for item in items for count in threads]
        self._result.benchmarks = [series.row for series in everything]
        for series in everything:
            if reason := series.item.why_not_here:
                self._leave_out(series, reason)
        self._comparisons = len(self._result.benchmarks)
        start = time.monotonic()
        for rounds in itertools.count():
            spent = rounds >= DEFAULT_ROUNDS and time.monotonic() - start > DEFAULT_SECONDS
            undecided = [series for series in everything if series.open]
            if not undecided or self._out_of_time() or (spent and math.isinf(self._deadline)):
                return
            for count in threads:
                for setup, group in by_setup(s for s in undecided if s.threads == count).items():
                    for _ in self._round(setup._replace(threads=count), group):
                        advance(sum(map(_progress, everything)), len(everything) * DEFAULT_ROUNDS)

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def _round(self, setup: Setup, group: Sequence[_Series]) -> Iterator[None]:
        """Yields after each pair."""
        fresh = False
        for series in group:
            if self._out_of_time():
                return
            if not fresh:
                self._workers.renew(setup)
                fresh = True
            try:
                self._add_pair(series)
            except (GraftError, WorkerLostError) as error:
                self._leave_out(series, "It could not be run: see the errors.")
                self._result.errors.append(f"{series.row.name}: {error}")
                fresh = False
            yield

    def _add_pair(self, series: _Series) -> None:
        row = series.row
        request = {
            **series.item.request,
            "cpus": cpu.choose(series.threads),
            "seed": random.getrandbits(32),
        }
        runners = [Runner(self._workers[side], self._timeout) for side in (0, 1)]
        pair.measure(runners, request)
        if skipped := [r.ended for r in runners if r.ended and r.ended.outcome == "skipped"]:
            self._leave_out(series, skipped[0].detail or "It skipped itself.")
        elif any(runner.ended for runner in runners):
            self._fail(series, runners, request)
        else:
            for side, runner in zip((row.a, row.b), runners, strict=True):
                side.samples.append(runner.seconds / runner.calls)
                side.seconds = statistics.geometric_mean(side.samples)
            found = ratios.estimate(row.a.samples, row.b.samples, self._comparisons)
            row.ratio, row.interval = found
            row.verdict = ratios.judge(found, self._result.threshold)
            series.open = row.verdict == "undecided"

    def _fail(self, series: _Series, runners: list[Runner], request: Message) -> None:
        calls = max(runner.all_calls for runner in runners if runner.ended)
        for side, runner in zip((series.row.a, series.row.b), runners, strict=True):
            for _ in range(SECOND_CHANCES):
                if not runner.ended:
                    runner = Runner(runner.worker, self._timeout)
                    pair.endure(runner, {**request, "seed": random.getrandbits(32)}, calls)
            side.failure = runner.ended
            side.seconds = (
                None if runner.ended or not runner.calls else runner.seconds / runner.calls
            )
        series.row.verdict, series.row.ratio, series.row.interval = "failed", None, None
        series.open = False

    def _leave_out(self, series: _Series, reason: str) -> None:
        series.open = False
        self._result.benchmarks.remove(series.row)
        self._result.not_exercised[series.row.name] = reason


def _series(item: Item, threads: int, name_threads: bool) -> _Series:
    name = item.name
    if name_threads:
        name = (
            f"{name[:-1]},threads={threads}]"
            if name.endswith("]")
            else f"{name}[threads={threads}]"
        )
    row = results.Benchmark(
        name=name, verdict="undecided", a=results.BenchmarkSide(), b=results.BenchmarkSide()
    )
    return _Series(item, threads, row)


def _progress(series: _Series) -> int:
    return min(len(series.row.a.samples), DEFAULT_ROUNDS - 1) if series.open else DEFAULT_ROUNDS
