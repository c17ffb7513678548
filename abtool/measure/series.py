"""All that has been seen of one benchmark, and the row that follows from it."""

import statistics
from collections.abc import Sequence

from abtool import results
from abtool.measure.collect import Item
from abtool.measure.pair import Runner
from abtool.recipe.files import UserFile
from abtool.results import Ending
from abtool.stats import failures, ratios
from abtool.stats.failures import Round

PAIRS_AFTER_A_FAILURE = 10
"""In which a failure gets the chance to come back, before the timing alone decides."""
FAILURES_THAT_COUNT = 3
"""On a side that also passes, while the other never fails."""


class Series:
    def __init__(self, item: Item, threads: int, name_threads: bool) -> None:
        self.item, self.threads = item, threads
        name = item.name
        if name_threads:
            name = (f"{name[:-1]}," if name.endswith("]") else f"{name}[") + f"threads={threads}]"
        self.row = results.Benchmark(
            name=name, verdict="undecided", a=results.BenchmarkSide(), b=results.BenchmarkSide()
        )
        self.open = True
        self.imports_itself = False
        """Set by a first failure, which may be due to being forked after the imports."""
        self.longest = 0.0
        self._rounds: list[Round] = []
        self._endings: list[Ending | None] = [None, None]
        self._failing: tuple[bool, ...] = (False, False)

    @property
    def file(self) -> UserFile:
        return self.item.file

    @property
    def hangs(self) -> bool:
        return any(ended and ended.outcome == "hang" for ended in self._endings)

    def add(self, runners: Sequence[Runner], comparisons: int, threshold: float) -> None:
        row, ended = self.row, [runner.ended for runner in runners]
        self.longest = max(self.longest, *(runner.longest for runner in runners))
        if any(ended) and not self.imports_itself:
            self.imports_itself, self._rounds = True, []
            if self.file.imports:
                return
        self._rounds.append(Round(1, int(bool(ended[0])), int(bool(ended[1]))))
        self._endings = [old or new for old, new in zip(self._endings, ended, strict=True)]
        for side, runner in zip((row.a, row.b), runners, strict=True):
            if not any(ended):
                side.samples.append(runner.seconds / runner.calls)
                side.seconds = statistics.geometric_mean(side.samples)
            elif not runner.ended and not side.samples:
                side.seconds = runner.per_call
        if not any(ended):
            found = ratios.estimate(row.a.samples, row.b.samples, comparisons)
            row.ratio, row.interval = found
            row.verdict = ratios.judge(found, threshold)
        if any(self._endings):
            self._judge_failures()
        else:
            watching = self.imports_itself and len(self._rounds) < PAIRS_AFTER_A_FAILURE
            self.open = watching or row.verdict == "undecided"

    def _judge_failures(self) -> None:
        verdict, final = failures.judge(self._rounds)
        counts = [sum(done.a for done in self._rounds), sum(done.b for done in self._rounds)]
        self.open = not final
        if verdict in ("regressed", "fixed"):
            self._failing = (verdict == "fixed", verdict == "regressed")
        elif all(counts):
            self._failing = (True, True)
        else:
            enough = FAILURES_THAT_COUNT if self.row.a.samples else 1
            self._failing = tuple(count >= enough for count in counts)

    def close(self) -> str | None:
        """Settles the row. Returns what the reader should know beside it."""
        row = self.row
        if any(self._failing):
            row.verdict, row.ratio, row.interval = "failed", None, None
            for side, failing, ended in zip(
                (row.a, row.b), self._failing, self._endings, strict=True
            ):
                side.failure = ended if failing else None
        elif self.imports_itself:
            return f"{row.name} failed in a pair, but too rarely to tell the sides apart by it."
        return None
