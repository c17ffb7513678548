"""The samples of one quantity of a benchmark, and the verdict that follows from them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from abtool import results
from abtool.stats import ratios


@dataclass
class Tally:
    figure: results.Figure
    metric: results.Metric
    forks: int = 0
    """Pairs measured in this round."""

    def add(self, a: float, b: float) -> None:
        for side, value in ((self.figure.a, a), (self.figure.b, b)):
            if not self.forks:
                side.forks.append([])
            side.forks[-1].append(value)
        self.forks += 1

    def end_round(self, comparisons: int, threshold: float) -> None:
        figure = self.figure
        if not self.forks:
            return
        for side in (figure.a, figure.b):
            side.samples = ratios.figures(side.forks)
            figure.put(side, statistics.geometric_mean(side.samples))
        found = ratios.estimate(*figure.costs, comparisons)
        figure.ratio, figure.interval = found
        rounds = len(figure.a.samples)
        figure.verdict = ratios.judge(found, rounds, comparisons, self.threshold(threshold))
        self.forks = 0

    @property
    def is_decided(self) -> bool:
        return self.figure.verdict != "undecided" and ratios.is_look(len(self.figure.a.samples))

    def seems_to_differ(self, threshold: float) -> bool:
        ratio = self.figure.ratio or 1
        return max(ratio, 1 / ratio) > 1 + self.threshold(threshold)

    def is_within_reach(self, comparisons: int, threshold: float) -> bool:
        figure = self.figure
        found, rounds = ratios.Estimate(figure.ratio or 1, figure.interval), len(figure.a.samples)
        return ratios.is_within_reach(found, rounds, comparisons, self.threshold(threshold))

    def threshold(self, threshold: float) -> float:
        return self.figure.least_change(self.metric, threshold)


def suites(rows: Sequence[results.Benchmark]) -> list[results.Suite]:
    members: dict[str, list[ratios.Estimate]] = {}
    for row in rows:
        if row.ratio and row.unit != results.BYTES:
            members.setdefault(row.suite, []).append(ratios.Estimate(row.ratio, row.interval))
    return [
        results.Suite(name=name, benchmarks=len(found), **ratios.geometric_mean(found)._asdict())
        for name, found in members.items()
    ]
