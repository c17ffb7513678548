"""All that has been seen of one benchmark, and the row that follows from it."""

import random
import statistics
from collections.abc import Sequence

from abtool import results
from abtool.measure import pace, pair
from abtool.measure.collect import Item
from abtool.measure.runner import Runner
from abtool.measure.workers import Message
from abtool.recipe.files import UserFile
from abtool.results import Ending
from abtool.stats import failures, ratios, steadiness
from abtool.stats.failures import Round

PAIRS_AFTER_A_FAILURE = 10
"""In which a failure gets the chance to come back, before the timing alone decides."""
FAILURES_THAT_COUNT = 5
"""On a side that also passes, while the other never fails. Equal sides do that to under 1%."""
LONG_PAIRS = 2
"""With the calibration, these miss a random stall in one call of fifty 1 time in 50."""


class Series:
    def __init__(self, item: Item, threads: int, name_threads: bool) -> None:
        self.item, self.threads = item, threads
        name, suite = item.name, item.suite
        if name_threads:
            name = (f"{name[:-1]}," if name.endswith("]") else f"{name}[") + f"threads={threads}]"
            suite += f"[threads={threads}]"
        self.row = results.Benchmark(
            name=name,
            suite=suite,
            verdict="undecided",
            a=results.BenchmarkSide(),
            b=results.BenchmarkSide(),
        )
        self.open = True
        self.imports_itself = False
        """Set by a first failure, which may be due to being forked after the imports."""
        self.longest = 0.0
        self.seconds = 0.0
        """What its pairs have cost."""
        self.pair_seconds = 0.0
        """What the last one did."""
        self.latest: list[Ending | None] = [None, None]
        """How each side of the last pair ended, if it did by itself."""
        self._paces: Sequence[pace.Pace] = ()
        self._first = random.randrange(2)
        self._new_round = True
        self._long_pairs = LONG_PAIRS
        self._stalling = 0
        """Pairs that stalled, less long ones that did not."""
        self._pairs: list[steadiness.Scatter] = []
        self._fails_after = 0
        self._rounds: list[Round] = []
        self._endings: list[Ending | None] = [None, None]
        self._failing: tuple[bool, ...] = (False, False)
        if known := item.pace:
            self._paces = [pace.Pace(known.per_call, known.warm_up, known.settle)] * 2
            self._long_pairs, self._stalling = 0, 2 * known.stalls

    @property
    def file(self) -> UserFile:
        return self.item.file

    @property
    def hangs(self) -> bool:
        return any(ended and ended.outcome == "hang" for ended in self._endings)

    @property
    def has_an_unconfirmed_failure(self) -> bool:
        return self.open and self.imports_itself and not self._rounds

    @property
    def is_calibrated(self) -> bool:
        return bool(self._paces)

    def run_pair(self, runners: Sequence[Runner], request: Message) -> None:
        """The first pair that gets through is no evidence: it finds the pace of the others."""
        self._first = 1 - self._first
        order = slice(None, None, -1 if self._first else 1)

        def body(overhead: float) -> None:
            if self._paces:
                self._measure(runners, order, overhead)
            elif self.item.command:  # each run starts cold, so there is nothing to find
                self._paces = pace.aligned([pace.Pace(runner.first_call) for runner in runners])
            else:
                paces, stalls = pace.calibrate(runners[order])
                self._paces, self._stalling = paces[order], 2 * stalls

        pair.run(runners[order], request, not (self.item.command and self._paces), body)
        self.longest = max(self.longest, *(runner.longest for runner in runners))
        self._count_failures(runners)

    @property
    def forks(self) -> int:
        """Pairs measured in this round."""
        return 0 if self._new_round else len(self.row.a.forks[-1])

    def noise(self, threshold: float) -> ratios.Noise:
        """Zero if it can use no more pairs in this round. Failures are counted in one a round."""
        if not self.open or self.imports_itself or self._new_round:
            return ratios.Noise(0)
        return ratios.noise(self.row.a.forks, self.row.b.forks, threshold)

    def is_within_reach(self, comparisons: int, threshold: float) -> bool:
        row = self.row
        if not row.ratio or any(self._endings):
            return bool(row.ratio) and not all(self._endings)
        found = ratios.Estimate(row.ratio, row.interval)
        return ratios.is_within_reach(found, len(row.a.samples), comparisons, threshold)

    def end_round(self, comparisons: int, threshold: float) -> None:
        row = self.row
        if not self._new_round:
            for side in (row.a, row.b):
                side.samples = ratios.figures(side.forks)
                side.seconds = statistics.geometric_mean(side.samples)
            found = ratios.estimate(row.a.forks, row.b.forks, comparisons)
            row.ratio, row.interval = found
            row.verdict = ratios.judge(found, len(row.a.samples), comparisons, threshold)
        self._new_round = True
        if any(self._endings):
            watching = not self._judge_failures()
        else:
            watching = self.imports_itself and len(self._rounds) < PAIRS_AFTER_A_FAILURE
        decided = row.verdict != "undecided" and ratios.is_look(len(row.a.samples))
        self.open = watching or not (decided or any(self._failing))

    def close(self) -> str | None:
        """Settles the row. Returns what the reader should know beside it."""
        row = self.row
        if len(set(self._paces)) == 1 and not (self.item.command or self.imports_itself):
            row.pace = results.Pace(*self._paces[0][:3], self._stalling > 0, self.pair_seconds)
        if any(self._failing):
            row.verdict, row.ratio, row.interval = "failed", None, None
            for side, failing, ended in zip(
                (row.a, row.b), self._failing, self._endings, strict=True
            ):
                side.failure = ended if failing else None
        elif self.imports_itself:
            return f"{row.name} failed in some pairs, too rarely or too evenly to blame a side."
        return None

    def _measure(self, runners: Sequence[Runner], order: slice, overhead: float) -> None:
        stalls = self._stalling > 0
        long = pace.LEAST_CALLS * (2 if stalls else self._long_pairs > 0)
        calls = max(long, self._fails_after)
        seconds = max(pair.PAIR_SECONDS, overhead)
        if steadiness.processes_differ_most(self._pairs):
            seconds /= 3  # only more pairs help
        pair.measure(runners[order], self._paces[order], seconds, calls, stalls)
        self._pairs.append(steadiness.scatter(runners[0].timed, runners[1].timed))
        self._long_pairs -= 1
        if long:
            stalled = any(steadiness.has_stall(runner.turns) for runner in runners)
            self._stalling = max(self._stalling + (1 if stalled else -1), 0)
        for side, runner in zip((self.row.a, self.row.b), runners, strict=True):
            if self._new_round:
                side.forks.append([])
            side.forks[-1].append(steadiness.total(runner.timed).per_call)
        self._new_round = False

    def _count_failures(self, runners: Sequence[Runner]) -> None:
        ended = self.latest = [runner.ended for runner in runners]
        if any(ended):
            self._fails_after = max(self._fails_after, *(r.all_calls for r in runners if r.ended))
            for side, runner in zip((self.row.a, self.row.b), runners, strict=True):
                if not runner.ended and not side.forks:
                    side.seconds = runner.latest
            if not self.imports_itself:
                self.imports_itself = True
                if self.file.imports:
                    return
        if self.imports_itself:
            self._rounds.append(Round(1, int(bool(ended[0])), int(bool(ended[1]))))
            self._endings = [old or new for old, new in zip(self._endings, ended, strict=True)]

    def _judge_failures(self) -> bool:
        """Returns whether the judgement is final."""
        verdict, final = failures.judge(self._rounds)
        counts = [sum(done.a for done in self._rounds), sum(done.b for done in self._rounds)]
        if verdict in ("regressed", "fixed"):
            self._failing = (verdict == "fixed", verdict == "regressed")
        elif min(counts) == len(self._rounds) or not self.row.a.samples:
            self._failing = tuple(map(bool, counts))
        else:
            self._failing = tuple(n >= FAILURES_THAT_COUNT and not all(counts) for n in counts)
        return final
