"""Running the cases, in rounds, until each has its verdict."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from abtool import results
from abtool.errors import GraftError
from abtool.measure.collect import Item
from abtool.measure.workers import Setup, WorkerLostError, Workers, by_setup, ending
from abtool.progress import Advance
from abtool.recipe.files import UserFile
from abtool.results import Ending
from abtool.stats import failures
from abtool.stats.failures import Round

RUNS_PER_ROUND = 20
SECONDS_PER_ROUND = 1.0
RUNS_WHEN_STEADY = 2
"""Of a case that so far always fails on one side and never on the other."""
TRIES_TO_CONFIRM = 30
"""A failure that comes one time in five is missed in 1 of 800 such series."""
_NOT_RUN = "The budget ran out first."


@dataclass
class _Trial:
    item: Item
    rounds: list[Round] = field(default_factory=list)
    endings: tuple[list[Ending], list[Ending]] = field(default_factory=lambda: ([], []))
    confirmed: set[int] = field(default_factory=set)
    """The sides that have failed in a plain interpreter."""
    plain: bool = False
    """Set once forks have been seen to behave differently from a plain interpreter."""
    longest: float = 0.0
    note: str = ""
    verdict: results.CaseVerdict | None = None

    @property
    def file(self) -> UserFile:
        return self.item.file

    def failures(self, side: int) -> int:
        return sum(ended.failed for ended in self.endings[side])

    @property
    def hangs(self) -> bool:
        return any(e.outcome == "hang" for side in self.confirmed for e in self.endings[side])

    def skip(self, reason: str) -> None:
        self.verdict, self.note = "skipped", reason


class CaseRunner:
    def __init__(
        self, workers: Workers, timeout: float, deadline: float, errors: list[str]
    ) -> None:
        self._workers, self._timeout, self._deadline, self._errors = (
            workers,
            timeout,
            deadline,
            errors,
        )
        self._setup = Setup()

    def run(self, items: Sequence[Item], advance: Advance) -> list[results.Case]:
        trials = [_Trial(item) for item in items]
        for trial in trials:
            if reason := trial.item.why_not_here:
                trial.skip(reason)
        while undecided := [trial for trial in trials if not trial.verdict]:
            for self._setup, group in by_setup(undecided).items():
                self._round(group, advance)
                for trial in group:
                    self._confirm(trial)
            unsteady = sum(
                any(0 < t.failures(s) < len(t.endings[s]) for s in (0, 1)) for t in trials
            )
            for trial in undecided:
                self._judge(trial, unsteady)
        if unrun := [t for t in trials if t.note == _NOT_RUN]:
            self._errors.append(f"The budget ran out before {len(unrun)} of the cases had run.")
        return [_result(trial) for trial in trials]

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def _round(self, group: Sequence[_Trial], advance: Advance) -> None:
        """Pass after pass over the group, so that a budget that runs out is spread evenly."""
        self._workers.renew(self._setup)
        tallies = [Round(0, 0, 0) for _ in group]
        spent = [0.0 for _ in group]
        for repeat in range(RUNS_PER_ROUND):
            for index, trial in enumerate(group):
                advance(repeat * len(group) + index, RUNS_PER_ROUND * len(group))
                steady = bool(trial.rounds) and failures.splits_cleanly(trial.rounds)
                enough = spent[index] >= SECONDS_PER_ROUND or (
                    steady and repeat >= RUNS_WHEN_STEADY
                )
                if trial.verdict or enough or (self._out_of_time() and (repeat or not steady)):
                    continue
                start = time.monotonic()
                both = self._run_both(
                    trial, trial.plain, thorough=repeat == 1 or bool(trial.rounds)
                )
                spent[index] += (time.monotonic() - start) / 2
                tallies[index] = Round(
                    *(old + new for old, new in zip(tallies[index], both, strict=True))
                )
        for trial, tally in zip(group, tallies, strict=True):
            if tally.runs:
                trial.rounds.append(tally)

    def _confirm(self, trial: _Trial) -> None:
        """A failure counts only once a plain, fresh interpreter has failed on that side too."""
        doubted = [side for side in (0, 1) if trial.failures(side) and side not in trial.confirmed]
        if trial.verdict or not doubted:
            return
        always = {side: trial.failures(side) == len(trial.endings[side]) for side in doubted}
        trial.rounds.append(self._run_both(trial, plain=True))
        for side in doubted:
            for _ in range(2 if always[side] else TRIES_TO_CONFIRM):
                if (
                    side not in trial.confirmed
                    and not trial.verdict
                    and (always[side] or not self._out_of_time())
                ):
                    self._run(trial, side, plain=True)
        for side in doubted:
            if side in trial.confirmed or trial.verdict:
                continue
            if always[side]:
                trial.note = "It fails only in a forked process, so it ran in plain interpreters."
                trial.plain, trial.rounds, trial.endings = True, [], ([], [])
                trial.rounds.append(self._run_both(trial, plain=True))
                return
            trial.verdict, trial.note = "flaky", "No plain interpreter repeated the failure."

    def _judge(self, trial: _Trial, unsteady: int) -> None:
        if trial.verdict:
            return
        if not trial.rounds:
            trial.skip(_NOT_RUN)
            return
        verdict, final = failures.judge(trial.rounds, unsteady)
        # A clean split needs only a few more runs, which are worth going over the budget for.
        if final or (self._out_of_time() and not failures.splits_cleanly(trial.rounds)):
            trial.verdict = verdict
            trial.note = (
                trial.note
                if final
                else "The budget ran out while the sides still seemed to differ."
            )

    def _run_both(self, trial: _Trial, plain: bool, thorough: bool = True) -> Round:
        seed = None if plain else random.getrandbits(32)
        failed = {
            side: self._run(trial, side, plain, thorough, seed) for side in random.sample((0, 1), 2)
        }
        return Round(1, failed[0], failed[1])

    def _run(
        self, trial: _Trial, side: int, plain: bool, thorough: bool = True, seed: int | None = None
    ) -> int:
        """1 if it failed."""
        if trial.verdict and not trial.endings[1 - side]:
            return 0  # the other side could not be run
        timeout = self._timeout
        if trial.longest and not plain and trial.hangs:
            # A plain interpreter has had the whole timeout. Repeats need not wait as long.
            timeout = min(timeout, max(2.0, 20 * trial.longest))
        start = time.monotonic()
        request = {
            **trial.item.request,
            "task": "case",
            "plain": plain,
            "thorough": thorough,
            "seed": seed,
            "timeout": timeout,
        }
        try:
            ended = ending(self._workers[side].ask(request))
        except (GraftError, WorkerLostError) as error:
            trial.skip("It could not be run: see the errors.")
            trial.endings = ([], [])
            self._errors.append(f"{trial.item.name}: {error}")
            self._workers.renew(self._setup)
            return 0
        if ended.outcome != "hang" and not plain:
            trial.longest = max(trial.longest, time.monotonic() - start)
        if ended.outcome == "skipped":
            trial.skip(ended.detail or "It skipped itself.")
        if ended.failed and plain:
            trial.confirmed.add(side)
        trial.endings[side].append(ended)
        return int(ended.failed)


def _result(trial: _Trial) -> results.Case:
    assert trial.verdict
    a, b = map(_summary, trial.endings)
    return results.Case(name=trial.item.name, verdict=trial.verdict, a=a, b=b, note=trial.note)


def _summary(endings: list[Ending]) -> results.CaseSide:
    failed = [ended for ended in endings if ended.failed]
    if failed:
        commonest = Counter(ended.outcome for ended in failed).most_common(1)[0][0]
        shown = next(ended for ended in failed if ended.outcome == commonest)
    else:
        shown = Ending(outcome=endings[-1].outcome if endings else "skipped")
    return results.CaseSide(
        **msgspec.structs.asdict(shown), runs=len(endings), failures=len(failed)
    )
