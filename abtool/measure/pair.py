"""One pair of fresh processes, taking turns at one benchmark."""

import math
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from abtool.errors import GraftError
from abtool.measure.workers import Message, Worker, ending
from abtool.results import Ending

SLICE_SECONDS = 0.008
WARM_UP_SECONDS = 0.02
WARM_UP_SLICES = 30
PAIR_SECONDS = 0.16
LEAST_CALLS = 64
"""So that a cost which comes once in fifty calls falls into every pair."""
LONGEST_PAIR_SECONDS = 2.0
"""No pair goes on past this for the sake of LEAST_CALLS."""


class _EndedError(Exception):
    pass


@dataclass
class Runner:
    """One side's process."""

    worker: Worker
    timeout: float
    per_call: float = 0.0
    seconds: float = 0.0
    calls: int = 0
    all_calls: int = 0
    """Untimed ones too."""
    longest: float = 0.0
    """Of the steps that ended by themselves."""
    ended: Ending | None = None

    def open(self, request: Message) -> None:
        """Set up, check what is loaded, and call until a slice is no faster than the one before."""
        answer = self._ask({**request, "task": "bench"})
        side = self.worker.stage.variant.side
        if side.library and answer["loaded"] != side.library.sha256:
            raise GraftError(
                f"it never imported {side.host}'s package, so it does not run the grafted library"
            )
        self.per_call, self.all_calls = answer["seconds"], 1
        for _ in range(WARM_UP_SLICES):
            before = self.per_call
            self.take_turn()
            if self.seconds >= WARM_UP_SECONDS and self.per_call > 0.8 * before:
                break
        self.seconds, self.calls = 0.0, 0

    def take_turn(self) -> None:
        # Lengths vary, so that no periodic cost always falls among the untimed calls.
        calls = max(1, round(SLICE_SECONDS * random.uniform(0.75, 1.25) / max(self.per_call, 1e-8)))
        calls = min(calls, 10 * self.all_calls)
        settle = math.ceil(calls / 4) if calls > 1 else 0
        self.all_calls += calls + settle
        seconds = self._ask({"task": "slice", "calls": calls, "settle": settle})["seconds"]
        self.per_call = seconds / calls
        self.seconds += seconds
        self.calls += calls

    def _ask(self, request: Message) -> Message:
        start = time.monotonic()
        answer = self.worker.ask({**request, "timeout": self.timeout})
        if "outcome" in answer:
            early = (
                {"outcome": "error", "detail": "it exited"} if answer["outcome"] == "pass" else {}
            )
            self.ended = ending(answer | early)
            raise _EndedError
        self.longest = max(self.longest, time.monotonic() - start)
        return answer


def measure(runners: Sequence[Runner], request: Message) -> None:
    """Leaves the totals in the runners. Turns come in blocks of ABBA or BAAB, to cancel drift."""
    with suppress(_EndedError):
        for runner in random.sample(runners, 2):
            runner.open(request)
        while not _enough(runners):
            first, second = random.sample(runners, 2)
            first.take_turn()
            second.take_turn()
            if first.seconds + second.seconds < LONGEST_PAIR_SECONDS:
                second.take_turn()
                first.take_turn()
    # When one side has ended, the other gets as far, to show whether it would have too.
    calls = max(runner.all_calls for runner in runners)
    for runner in runners if any(runner.ended for runner in runners) else ():
        with suppress(_EndedError):
            if not runner.ended and not runner.all_calls:
                runner.open(request)
            while (
                not runner.ended and runner.all_calls <= calls and runner.seconds < runner.timeout
            ):
                runner.take_turn()


def _enough(runners: Sequence[Runner]) -> bool:
    spent = sum(runner.seconds for runner in runners)
    if spent < PAIR_SECONDS:
        return False
    fast, slow = sorted(runner.seconds / runner.calls for runner in runners)
    return (
        slow > 2 * fast
        or spent > LONGEST_PAIR_SECONDS
        or min(r.calls for r in runners) >= LEAST_CALLS
    )
