"""One pair of processes, taking turns at one benchmark."""

import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from abtool.measure.pace import ALIKE, Pace
from abtool.measure.runner import EndedError, Runner
from abtool.measure.workers import Message
from abtool.stats.steadiness import total

PAIR_SECONDS = 0.02
"""Short, because processes differ more from each other than from moment to moment."""
FEW_SECONDS = 0.25
"""A pair has at least two turns a side, unless one takes longer than this."""


def run(
    runners: Sequence[Runner], request: Message, first_call: bool, body: Callable[[float], None]
) -> None:
    """`body` gets the seconds that forking and setting up took. A side's end cuts it short."""
    start = time.monotonic()
    for runner in runners:
        runner.fork(request)
    for runner in runners:
        runner.await_fork()
    with suppress(EndedError):
        for runner in runners:
            runner.set_up(first_call)
        body(time.monotonic() - start - sum(runner.first_call for runner in runners))
    if any(runner.ended for runner in runners):
        _catch_up(runners)


def measure(
    runners: Sequence[Runner],
    paces: Sequence[Pace],
    seconds: float,
    calls: int,
    stalls: bool,
    longest: float,
) -> None:
    """Leaves the slices in the runners: at least `calls` a side, if that takes only seconds.

    The number of turns is fixed beforehand. Were it to go by the clock, a stall would end the
    pair early, and weigh more than its share.
    """
    slowest = max(paces).per_call
    # A cost that comes on every nth call is seen in its true share only from a random start.
    delay = random.randrange(calls) if stalls and 2 * slowest * calls < longest else 0
    for runner, pace in zip(runners, paces, strict=True):
        runner.call([pace.warm_up + delay], place=True)
    lengths = [pace.settle + pace.calls for pace in paces]
    turn = sum(length * pace.per_call for length, pace in zip(lengths, paces, strict=True))
    # A side that is far slower needs no rare cost to be found so.
    watched = [n for n, p in zip(lengths, paces, strict=True) if p.per_call < ALIKE * min(paces)[0]]
    seconds = min(max(seconds, turn * calls / min(watched)), longest)
    for _ in range(max(math.ceil(seconds / turn), 2 if turn < FEW_SECONDS else 1)):
        # Lengths vary, so that no periodic cost always falls among the untimed calls.
        stretch = random.uniform(-1, 1)
        for runner, pace in zip(runners, paces, strict=True):
            extra = round(stretch * max(pace.calls / 4, pace.calls > 1))
            runner.take_turn(pace.settle, pace.calls + extra)
        if sum(total(runner.turns[-1:]).seconds for runner in runners) > longest:
            break


def _catch_up(runners: Sequence[Runner]) -> None:
    """When one side has ended, the other gets as far, to show whether it would have too."""
    goal = max(runner.all_calls for runner in runners) + 1
    for runner in runners:
        patience = time.monotonic() + runner.timeout
        with suppress(EndedError):
            if not runner.is_set_up:
                runner.set_up()
            while runner.all_calls < goal and time.monotonic() < patience:
                step = math.ceil(PAIR_SECONDS / (runner.latest or 1))
                runner.call([min(step, goal - runner.all_calls)])
