"""The differences that a compare has found, as questions for the search."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from abtool import results
from abtool.jobs.rig import Items
from abtool.jobs.saved import Notebook
from abtool.measure.collect import Item
from abtool.measure.probes import timed_rounds
from abtool.measure.series import Series
from abtool.measure.signature import signature
from abtool.recipe.files import UserFile
from abtool.search.failure import RUNS, Failure
from abtool.search.question import Question
from abtool.search.timing import Size, Timing
from abtool.stats.failures import CLEAN_ROUNDS

Row = results.Case | results.Benchmark
Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    item: Item
    threads: int | None
    """Set for a benchmark."""
    row: Row
    between: Pair | None
    """The variants that the row is of, if it was run as a bisection runs them."""

    @property
    def file(self) -> UserFile:
        return self.item.file

    @property
    def direction(self) -> results.Direction:
        return cast(results.Direction, direction(self.row))

    @property
    def failure(self) -> results.Ending | None:
        """Of the end that fails. None for a timing."""
        side = self.row.a if self.direction == "fixed" else self.row.b
        return side if isinstance(side, results.CaseSide) else side.failure

    def is_like(self, row: Row) -> bool:
        other = replace(self, row=row)
        return direction(row) == self.direction and other._signature == self._signature

    @property
    def _signature(self) -> str | None:
        return signature(self.failure) if self.failure else None

    def question(self, notebook: Notebook, threshold: float, start_seconds: float) -> Question:
        """It shares its evidence with the notebook, and begins with that of the row."""
        assert self.between
        (a, b), row = self.between, self.row
        # A timing is a ratio to the old end. A failure is the variant's own.
        key = f"{'bench' if self.threads else 'case'} {self.name}" + f" {a}" * (not self.failure)
        rounds = notebook.rounds.setdefault(key, {})
        untestable = notebook.untestable.setdefault(key, {})
        question: Question
        if isinstance(row, results.Benchmark) and not self.failure:
            rounds.setdefault(b, timed_rounds(row))
            question = Timing(
                rounds=rounds,
                total=Size.of(timed_rounds(row)),
                pair_noise=_pair_noise(row),
                threshold=threshold,
            )
        else:
            fixed = self.direction == "fixed"
            of_a_benchmark = [(1, int(fixed), int(not fixed))] * CLEAN_ROUNDS
            seen = row.rounds if isinstance(row, results.Case) else of_a_benchmark
            rounds.setdefault(a, [(runs, failures) for runs, failures, _ in seen])
            rounds.setdefault(b, [(runs, failures) for runs, _, failures in seen])
            question = Failure(
                rounds=rounds, fixed=fixed, most_runs=1 if self.threads else RUNS[-1]
            )
        question.untestable, question.start_seconds = untestable, start_seconds
        if isinstance(row, results.Case):
            question.each_seconds = row.seconds or start_seconds
        elif row.pace:
            question.each_seconds = row.pace.pair_seconds
        return question


def direction(row: Row) -> results.Direction | None:
    if isinstance(row, results.Benchmark) and bool(row.a.failure) != bool(row.b.failure):
        return "fixed" if row.a.failure else "regressed"
    is_one = row.verdict in ("regressed", "fixed", "slower", "faster")
    return cast(results.Direction, row.verdict) if is_one else None


def differing(result: results.Result) -> list[Row]:
    rows: list[Row] = [*result.cases, *result.benchmarks]
    return list(filter(direction, rows))


def find(
    result: results.Result, items: Items, threads: Sequence[int], between: Pair | None
) -> list[Finding]:
    """For each row that differs, and that the files still declare."""
    cases = {item.name: item for item in items.cases}
    benchmarks = {
        Series(item, count, len(threads) > 1).row.name: (item, count)
        for item in items.benchmarks
        for count in threads
    }
    found = []
    for row in differing(result):
        if isinstance(row, results.Case) and row.name in cases:
            found.append(Finding(row.name, cases[row.name], None, row, between))
        elif isinstance(row, results.Benchmark) and row.name in benchmarks:
            item, count = benchmarks[row.name]
            found.append(Finding(row.name, replace(item, pace=row.pace), count, row, between))
    return found


def _pair_noise(row: results.Benchmark) -> float:
    """Without the odd pair that lies far out, which the search's long tails allow for."""
    old, new = ([time for forks in side.forks for time in forks] for side in (row.a, row.b))
    logs = [math.log(y / x) for x, y in zip(old, new, strict=True)]
    middle = statistics.median(logs)
    usual = 1.5 * statistics.median(abs(log - middle) for log in logs)
    return max(usual, statistics.stdev(logs) / 2)
