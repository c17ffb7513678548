"""Timing slices of calls, in a benchmark's own process."""

from __future__ import annotations

import gc
import itertools
import json
import os
import resource
import select
import signal
import time
from collections.abc import Callable
from typing import NoReturn

from abtool.worker import placing
from abtool.worker.outcomes import Message


class Stopwatch:
    """Wall time, less the time for which other programs or guests kept this thread off its CPU.

    Sleeps and stalls of the benchmark's own stay in. So does waiting for its own other threads and
    processes: no less is counted than the CPU time that they used between them.
    """

    def __init__(self, cpus: int, synchronize: Callable[[], None]) -> None:
        self._cpus, self._synchronize = cpus, synchronize
        self.waited_elsewhere = 0
        """Nanoseconds for which processes that the calls waited for were kept off their CPUs."""

    def time(self, call: Callable[[], object], calls: int) -> float:
        loop = itertools.repeat(None, calls)
        self._synchronize()
        before = self._counters()
        start = time.perf_counter()
        for _ in loop:
            call()
        self._synchronize()
        wall = time.perf_counter() - start
        after = self._counters()
        scheduled, waited, sleeps, ran, used = (new - old for old, new in zip(before, after))
        # A thread's CPU time also leaves out what a hypervisor took. Kernels that have no
        # scheduler statistics, such as gVisor, count it too coarsely.
        own = ran if before[0] + scheduled and not sleeps else wall - waited
        return max(min(wall, max(own, used / self._cpus)), 1e-9)

    def _counters(self) -> tuple[float, ...]:
        scheduled, waited = placing.scheduler_times("thread-self")
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (
            scheduled,
            (waited + self.waited_elsewhere) / 1e9,
            resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw,
            time.thread_time(),
            time.process_time() + children.ru_utime + children.ru_stime,
        )


class Session:
    """The steps of one benchmark. The process is stopped between them."""

    def __init__(self, request: Message, synchronize: Callable[[], None]) -> None:
        self._channel = request["channel"]
        self._pinning = placing.Pinning(request["cpus"])
        self.stopwatch = Stopwatch(len(request["cpus"]), synchronize)
        placing.raise_session_priority()
        placing.shuffle_heap(request["seed"])
        self._inherited = placing.private_bytes()

    def await_turn(self) -> None:
        """Both sides fork at the same time, but user code runs on one side at a time."""
        self._starts_with_a_call = self._exchange({})["first_call"]
        self._pinning.confine()

    def serve(self, call: Callable[[], object], prove: Callable[[], str | None]) -> NoReturn:
        """Make the first call, then time the runs of calls that each step asks for."""
        gc.freeze()
        reply: Message = {}
        if self._starts_with_a_call:
            reply = {"seconds": self.stopwatch.time(call, 1), "loaded": prove()}
        self._pinning.confine()
        while True:
            step = self._exchange(reply)
            self._pinning.begin_slice()
            reply = {"seconds": [self.stopwatch.time(call, n) if n else 0 for n in step["calls"]]}
            if step.get("place"):
                self._pinning.spread()
                reply["footprint"] = placing.private_bytes() - self._inherited
            reply["pinned"] = self._pinning.holds(every_thread="place" in step)

    def _exchange(self, reply: Message) -> Message:
        os.write(self._channel, json.dumps(reply).encode())
        # The whole group, so that no idle thread or helper spins in the other side's turn.
        os.kill(0, signal.SIGSTOP)
        while not select.select([self._channel], [], [], 0)[0]:  # someone else has woken it
            os.kill(0, signal.SIGSTOP)
        return dict(json.loads(os.read(self._channel, 1 << 16)))
