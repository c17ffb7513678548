"""Timing work that calls only queue, with a device's timer that is not trusted."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Protocol

PAUSE_SECONDS = 0.02
SLACK, SLACK_SECONDS = 0.1, 0.001


class Timer(Protocol):
    """What a recipe's `timer` hook returns."""

    name: str

    def synchronize(self) -> None: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def seconds(self) -> float: ...


class DeviceClock:
    """The wall clock, stopped when the device has finished. The device's own time goes beside it.

    Nothing is taken off for waiting, since the device works on while the host has no CPU.
    """

    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self._is_checked = False
        self.fault: str | None = None
        self.device_seconds = 0.0
        """Of the last run of calls."""

    def check(self) -> None:
        """The timer must see a pause of known length."""
        timer, self._is_checked = self._timer, True
        before = time.perf_counter()
        self._try(timer.start)
        timer.synchronize()
        time.sleep(PAUSE_SECONDS)
        self._try(timer.stop)
        timer.synchronize()
        self._read(PAUSE_SECONDS, time.perf_counter() - before, "a pause")

    def time(self, call: Callable[[], object], calls: int) -> float:
        timer, loop = self._timer, itertools.repeat(None, calls)
        timer.synchronize()
        before = time.perf_counter()
        self._try(timer.start)
        start = time.perf_counter()
        for _ in loop:
            call()
        self._try(timer.stop)
        timer.synchronize()
        end = time.perf_counter()
        self._read(0, end - before, "calls")
        return end - start

    def _read(self, least: float, most: float, what: str) -> None:
        seconds = self._try(self._timer.seconds)
        if seconds is None:
            return
        self.device_seconds = seconds
        low, high = (1 - SLACK) * least - SLACK_SECONDS, (1 + SLACK) * most + SLACK_SECONDS
        if not low <= seconds <= high:
            self.fault = f"{self._timer.name} gave {seconds:.3g} s for {what} of {most:.3g} s"

    def _try(self, step: Callable[[], float | None]) -> float | None:
        if self._is_checked and not self.fault:
            try:
                return step()
            except Exception as error:
                self.fault = f"{self._timer.name} failed: {str(error)[:200]}"
        return None
