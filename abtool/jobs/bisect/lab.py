"""The real world of one search: a line of commits, their builds, and the findings to run."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from abtool import results
from abtool.errors import AbtoolError, BuildError, EngineError
from abtool.jobs.bisect.questions import question_of
from abtool.jobs.bisect.stand import Built, Stand
from abtool.jobs.saved import Visit
from abtool.machine import turns
from abtool.measure.findings import Finding, Pair
from abtool.measure.probes import Probed, timed_rounds
from abtool.results import Row, direction
from abtool.search.failure import Failure
from abtool.search.graph import Floats
from abtool.search.question import Question
from abtool.search.timing import Size, Timing
from abtool.variants.between.line import Line

INERT_SHARE = 0.01
"""Of the prior, for all the commits that seem to change nothing that is built."""
CACHED_SECONDS = 0.02


class Lab:
    def __init__(self, line: Line, stand: Stand) -> None:
        """Builds the ends, and raises `AbtoolError` if it cannot."""
        self.line, self.graph, self._stand = line, line.graph, stand
        self._visits, self._progress = stand.notebook.visits, stand.rig.progress
        self._built: dict[str, Built] = {}
        self._outlook = ""
        self.findings: dict[Question, Finding] = {}
        self.old, self.new = (self.built(node) for node in (self.graph.a, self.graph.b))
        self._matters = np.array(line.matters([self.old.variant, self.new.variant]))
        real = (self._matters & self.graph.candidates).sum()
        self.weights = np.where(self._matters, 1, INERT_SHARE * max(real, 1) / self.graph.size)
        self._cached = set(filter(line.may_be_built, range(self.graph.size)))

    @property
    def ends(self) -> Pair:
        return self.old.id, self.new.id

    def ask(self, finding: Finding) -> None:
        stand = self._stand
        question = question_of(
            finding, stand.notebook, stand.rig.options.threshold, stand.start_seconds
        )
        self.findings[question] = finding

    @property
    def variants(self) -> dict[int, str | None]:
        """In the order in which they were first tried."""
        nodes = {self.line.key(node): node for node in range(self.graph.size)}
        return {nodes[key]: visit.variant for key, visit in self._visits.items() if key in nodes}

    @property
    def out_of_time(self) -> bool:
        return self._stand.budget <= 0

    def build_seconds(self) -> Floats:
        took = [visit.step.build_seconds for visit in self._visits.values() if visit.step.built]
        ends = min(end.variant.build_seconds for end in (self.old, self.new))
        usual = statistics.median(took) if took else ends + CACHED_SECONDS
        # Of commits that are alike, the one that made the change also serves to confirm it.
        seconds = np.where(self._matters, usual, 1.5 * usual + self._stand.start_seconds)
        seconds[list(self._cached)] = CACHED_SECONDS
        seconds[list(self.variants)] = 0
        return seconds

    def build(self, node: int) -> None:
        if node in self._cached:
            self._cached.remove(node)
            with suppress(AbtoolError):
                if not self.line.is_built(node):
                    return  # it was built with other settings, so another step may be better
        if self._outlook:
            self._progress.say(self._outlook)
        start, self._outlook = time.monotonic(), ""
        try:
            self.built(node)
        except EngineError:
            raise
        except AbtoolError as error:
            step = self._step(node, start, built=isinstance(error, BuildError))
            step.unbuildable = str(error)
            self._visits[self.line.key(node)] = Visit(variant=None, step=step)
            self._progress.say(f"Stepping around {step.commit[:10]}: {str(error).splitlines()[0]}")
        self._stand.save()

    def built(self, node: int) -> Built:
        key, start = self.line.key(node), time.monotonic()
        if key not in self._built:
            with turns.shared(self._progress):
                variant = self.line.make(node)
            if not (key in self._visits and self._visits[key].variant):
                step = self._step(node, start, variant.side.built)
                step.patches = variant.side.patches
                self._visits[key] = Visit(variant=variant.identity(), step=step)
            made = Built(str(self._visits[key].variant), variant)
            self._built[key] = next((b for b in self._built.values() if b.id == made.id), made)
        return self._built[key]

    def measure(self, node: int, sizes: Mapping[Question, int], confirming: bool) -> None:
        built, stand, start = self.built(node), self._stand, time.monotonic()
        batches: dict[Built | None, dict[Finding, int]] = {}
        for question, size in sizes.items():
            finding = self.findings[question]
            reference = self.new if finding.direction == "regressed" else self.old
            batches.setdefault(reference if finding.is_timed else None, {})[finding] = size
        probed: dict[Finding, Probed] = {}
        for against, batch in batches.items():
            if against:
                probed |= stand.probe_benchmarks(against, built, batch)
            else:
                probed |= stand.probe_cases(built, batch, patient=confirming)
        for question in sizes:
            self._note(question, built.id, probed[self.findings[question]])
        self._visits[self.line.key(node)].step.measure_seconds += time.monotonic() - start
        stand.save()

    def compare(self, old: int, new: int, timings: Sequence[Timing]) -> list[Size | None]:
        start = time.monotonic()
        rows = self.timed(old, new, timings)
        self._visits[self.line.key(new)].step.measure_seconds += time.monotonic() - start
        for timing, row in zip(timings, rows, strict=True):
            for node, side in ((old, row.a), (new, row.b)) if row else ():
                if side.failure:
                    timing.lose(self.built(node).id, side.failure.outcome, self.ends, for_good=True)
        return [
            Size.of(timed_rounds(row)) if row and direction(row) in ("slower", "faster") else None
            for row in rows
        ]

    def timed(
        self, old: int, new: int, timings: Sequence[Timing]
    ) -> list[results.Benchmark | None]:
        findings = [self.findings[timing] for timing in timings]
        pair = self.built(old), self.built(new)
        rows: list[Row | None]
        # Between the ends themselves, the comparison that found the difference will do.
        if (pair[0].id, pair[1].id) == self.ends:
            rows = [finding.row for finding in findings]
        else:
            threshold = min(timing.smallest_step for timing in timings)
            found = self._stand.compare(*pair, findings, threshold)
            rows = [found[finding] for finding in findings]
        return [row if isinstance(row, results.Benchmark) else None for row in rows]

    def acquit(self, culprit: int) -> bool:
        pair = self.line.cancel(culprit)
        if pair:
            first, second = (self.line.names[node][:10] for node in pair)
            self._progress.say(f"{first} and {second} cancel each other, so looking further.")
        return bool(pair)

    def show(self, commits_left: int, seconds_left: float) -> None:
        expected = f"{seconds_left / 60:.0f} min" if seconds_left > 150 else f"{seconds_left:.0f} s"
        self._outlook = f"Bisecting: {commits_left} commits left, about {expected}"

    def trail(self) -> list[results.Step]:
        steps, first = [], {self.old.id: self.graph.a, self.new.id: self.graph.b}
        for node, variant in self.variants.items():
            step = self._visits[self.line.key(node)].step
            if variant and first.setdefault(variant, node) != node:
                step.same_as = self.line.names[first[variant]]
            elif variant:
                seen = ((f.name, sighting(q, variant)) for q, f in self.findings.items())
                step.seen = {name: one for name, one in seen if one.rounds or one.untestable}
            if node not in (self.graph.a, self.graph.b):
                steps.append(step)
        return steps

    def _note(self, question: Question, variant: str, probed: Probed) -> None:
        question.start_seconds = self._stand.start_seconds
        question.each_seconds = probed.each_seconds or question.each_seconds
        probe = self._stand.probes.get(self.findings[question])
        if probe and probe.misjudged_hangs:
            probe.misjudged_hangs = False
            for doubted in question.rounds.keys() - self.ends:
                del question.rounds[doubted]
        if probed.round:
            question.rounds.setdefault(variant, []).append(probed.round)
        elif probed.untestable:
            question.lose(variant, probed.untestable, self.ends)

    def _step(self, node: int, start: float, built: bool) -> results.Step:
        commit = self.line.describe(node)
        return results.Step(
            commit=commit.id,
            sub=commit.sub,
            subject=commit.subject,
            built=built,
            build_seconds=time.monotonic() - start,
        )


def sighting(question: Question, variant: str) -> results.Sighting:
    rounds = question.rounds.get(variant, [])
    seen = results.Sighting(rounds=len(rounds), untestable=question.untestable.get(variant, ""))
    if isinstance(question, Failure):
        seen.runs, seen.failures = question.tally(variant)
    elif rounds:
        seen.ratio = math.exp(statistics.median(log for _, log in rounds))
    return seen
