"""Benchmarks whose figures come from a command that times itself."""

from collections.abc import Sequence

from abtool.measure.items import Item
from abtool.measure.runner import Runner
from abtool.measure.series import Series
from abtool.measure.tally import Tally
from abtool.measure.workers import Message


class ReportedSeries(Series):
    is_calibrated = True
    _is_a_check = False
    """It has no figures, and is `same` if it passes on both sides."""

    def run_pair(self, runners: Sequence[Runner], request: Message) -> None:
        assert self.item.reporter
        name, how = self.item.declared, {key: request[key] for key in ("cpus", "seed")}
        a, b = self.item.reporter.readings(runners, how, name)
        runners[0].ended, runners[1].ended = a.failure, b.failure
        self._is_a_check |= a.is_a_check or b.is_a_check
        if not (a.failure or b.failure):
            self.row.verdict = "same" if self._is_a_check else self.row.verdict
            for metric in a.figures.keys() & b.figures.keys():
                old, new = a.figures[metric], b.figures[metric]
                self._add(metric, old.unit, old.median, new.median)
        self._count_failures(runners)
        for side, reading in ((self.row.a, a), (self.row.b, b)):
            if reading.figures and not side.forks:
                self.row.unit = reading.figures["time"].unit
                self.row.put(side, reading.figures["time"].median)

    def _waiting(self, threshold: float) -> list[Tally]:
        return [] if self._is_a_check else super()._waiting(threshold)


def series_of(item: Item) -> Series:
    return (ReportedSeries if item.reporter else Series)(item)
