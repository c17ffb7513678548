"""Whether the sides return the same, as far as A returns the same as itself."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from abtool import results
from abtool.errors import GraftError
from abtool.measure import once
from abtool.measure.items import Item
from abtool.measure.workers import WorkerLostError, Workers, by_setup
from abtool.stats.closeness import Outputs, differences
from abtool.stats.failures import CLEAN_ROUNDS

MOST_ROUNDS = 12
"""In which B gets the chance to differ again."""


@dataclass(eq=False)
class Agreement:
    item: Item
    found: results.Outputs | None = None
    """None while nothing has been returned."""
    _reference: Outputs = field(default_factory=dict)
    _suspects: dict[str, str] = field(default_factory=dict)
    _seed: int = 0
    _differed: int = 0

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._suspects)

    def see(self, a: Outputs, b: Outputs, seed: int) -> None:
        """What both sides have returned for one seed. The first mismatch is kept."""
        if (a or b) and not self._differed:
            self.found = results.Outputs(verdict="same")
            self._suspects = differences(a, b)
            self._reference = {place: a[place] for place in self._suspects if place in a}
            self._seed, self._differed = seed, int(self.is_in_doubt)
            if self._suspects:
                self._give_up("It could not be run again.", for_good=False)

    def look_again(self, workers: Workers, timeout: float, last: bool) -> None:
        """In fresh interpreters, whose unwritten memory reads otherwise than before."""
        how = {"timeout": timeout, "seed": self._seed, "dirty": random.randrange(1, 255)}
        for side in (0, 1):
            again = once.run(workers[side], self.item, **how)  # type: ignore[arg-type]
            if again.ended.outcome != "pass":
                return self._give_up(f"Run again, {'AB'[side]} ended in {again.ended.outcome}.")
            changed = differences(self._reference, again.outputs).keys() & self._suspects.keys()
            if side:
                self._differed += bool(changed)
                continue
            self._suspects = {p: how for p, how in self._suspects.items() if p not in changed}
            if not self._suspects:
                return self._give_up("A does not agree with a second A.")
        if self._differed >= CLEAN_ROUNDS:
            place, detail = next(iter(self._suspects.items()))
            self.found = results.Outputs(
                verdict="differ",
                detail=f"{place}: {detail}",
                seed=self._seed,
                places=list(self._suspects),
            )
            self._suspects = {}
        elif last:
            self._give_up(f"B differed from A in {self._differed} of {MOST_ROUNDS} runs.")
        return None

    def _give_up(self, reason: str, for_good: bool = True) -> None:
        self.found = results.Outputs(verdict="unsteady", detail=reason)
        if for_good:
            self._suspects = {}


def settle(agreements: Sequence[Agreement], workers: Workers, timeout: float) -> None:
    """Confirms each mismatch, or finds that a side does not even agree with itself."""
    for number in range(2, MOST_ROUNDS + 1):
        for setup, group in by_setup(a for a in agreements if a.is_in_doubt).items():
            with suppress(GraftError, WorkerLostError):
                workers.renew(setup)
                for agreement in group:
                    agreement.look_again(workers, timeout, last=number == MOST_ROUNDS)
