"""Running findings on variants, within the budget, with all that is seen saved at once."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from abtool import results
from abtool.errors import GraftError
from abtool.jobs import saved
from abtool.jobs.rig import Rig
from abtool.machine import turns
from abtool.measure import probes
from abtool.measure.benchmarks import Sampler
from abtool.measure.findings import Finding
from abtool.measure.limits import Limits
from abtool.measure.probes import CaseProbe, Probed
from abtool.measure.reported import series_of
from abtool.measure.series import Series
from abtool.measure.workers import WorkerLostError, Workers, by_setup
from abtool.results import Row
from abtool.variants.stage import Stage
from abtool.variants.variant import Variant

STAGES_KEPT = 4
"""Each may be a container, which takes most of a second to start."""


@dataclass(frozen=True, eq=False)
class Built:
    id: str
    variant: Variant


@dataclass
class Stand:
    rig: Rig
    notebook: saved.Notebook
    path: Path
    budget: float
    """The seconds that are left. Builds cost none."""
    start_seconds: float
    """What starting the workers took last."""
    probes: dict[Finding, CaseProbe] = field(default_factory=dict)
    _series: dict[tuple[Finding, str, str], Series] = field(default_factory=dict)
    _stages: dict[str, tuple[Stage, ExitStack]] = field(default_factory=dict)

    def save(self) -> None:
        saved.write(self.path, self.notebook)

    def close(self) -> None:
        while self._stages:
            self._stages.popitem()[1][1].close()

    def probe_cases(
        self, built: Built, runs: Mapping[Finding, int], patient: bool
    ) -> dict[Finding, Probed]:
        found = {}
        with turns.shared(self.rig.progress), self._working(built) as (workers, limits):
            for setup, group in by_setup(runs).items():
                is_ready = False
                for finding in group:
                    assert isinstance(finding.row, results.Case)
                    probe = self.probes.setdefault(finding, CaseProbe(finding.item, finding.row))
                    try:
                        if not is_ready:
                            workers.renew(setup)
                        found[finding] = probe.run(workers[0], runs[finding], limits, patient)
                        is_ready = True
                    except (GraftError, WorkerLostError) as error:
                        found[finding], is_ready = Probed(None, str(error)), False
        return found

    def probe_benchmarks(
        self, reference: Built, built: Built, pairs: Mapping[Finding, int]
    ) -> dict[Finding, Probed]:
        """A benchmark that fails on one end is paired with that end, which sets how far it runs."""
        every = {finding: self._series_of(finding, reference, built) for finding in pairs}
        before = {finding: len(series.row.b.samples) for finding, series in every.items()}
        scratch = self.rig.begin(reference.variant, built.variant)
        with (
            self.rig.quiet({series.threads for series in every.values()}) as quiet,
            self._working(reference, built) as (workers, limits),
        ):
            sampler = Sampler(workers, limits._replace(deadline=math.inf), scratch, quiet.cpus)
            try:
                sampler.sample({every[finding]: count for finding, count in pairs.items()})
            except (GraftError, WorkerLostError) as error:
                return dict.fromkeys(pairs, Probed(None, str(error)))

        def read(finding: Finding, series: Series) -> Probed:
            if series.row not in scratch.benchmarks:
                return Probed(
                    None, next(iter(scratch.errors), scratch.not_exercised[series.row.name])
                )
            if finding.failure:
                ended = series.latest[1] or results.Ending(outcome="pass")
                return probes.count_failures([ended], finding.failure)
            return probes.latest_timing(series, before[finding])

        return {
            finding: read(finding, series)._replace(each_seconds=series.pair_seconds)
            for finding, series in every.items()
        }

    def compare(
        self,
        old: Built,
        new: Built,
        findings: Sequence[Finding],
        threshold: float,
        again: bool = False,
    ) -> dict[Finding, Row | None]:
        """As `abtool compare` would. What the notebook has is not run `again` unless asked."""
        notebook, rig = self.notebook, self.rig
        keys = {f: f"{f.name} {old.id} {new.id}" for f in findings}
        known: dict[Finding, Row | None] = {}
        for finding in () if again else findings:
            rows = notebook.timings if finding.is_timed else notebook.cases
            if keys[finding] in rows:
                known[finding] = rows[keys[finding]]
        for timed in dict.fromkeys(f.is_timed for f in findings if f not in known):
            group = [f for f in findings if f.is_timed == timed and f not in known]
            like = rig.begin(old.variant, new.variant)
            like.threshold = threshold
            with self._working(old, new) as (workers, _):
                found = rig.rows(workers, [f.item for f in group], timed, like, self.budget)
            for finding, row in zip(group, found, strict=True):
                known[finding] = row
                if self.budget > 0 and timed and not isinstance(row, results.Case):
                    notebook.timings[keys[finding]] = row
                elif self.budget > 0 and not isinstance(row, results.Benchmark):
                    notebook.cases[keys[finding]] = row
            self.save()
        return known

    def _series_of(self, finding: Finding, reference: Built, built: Built) -> Series:
        """Kept, so that a pair of variants is calibrated once."""
        key = finding, reference.id, built.id
        if key not in self._series:
            self._series[key] = series_of(finding.item)
            self._series[key].imports_itself = bool(finding.failure)
        return self._series[key]

    @contextmanager
    def _working(self, *variants: Built) -> Iterator[tuple[Workers, Limits]]:
        start = time.monotonic()
        with self.rig.workers([self._stage(built) for built in variants]) as workers:
            yield workers, Limits(self.rig.options.timeout, start + self.budget)
        self.start_seconds = workers.start_seconds or self.start_seconds
        self.budget -= time.monotonic() - start

    def _stage(self, built: Built) -> Stage:
        if built.id in self._stages:
            self._stages[built.id] = self._stages.pop(built.id)
        else:
            if len(self._stages) == STAGES_KEPT:
                self._stages.pop(next(iter(self._stages)))[1].close()
            stack = ExitStack()
            self._stages[built.id] = stack.enter_context(self.rig.stage(built.variant)), stack
        return self._stages[built.id][0]
