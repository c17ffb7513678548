"""Timing slices of calls, in a benchmark's own process."""

from __future__ import annotations

import itertools
import os
import resource
import time
from collections.abc import Callable
from typing import NamedTuple

from abtool.worker import placing


class Counters(NamedTuple):
    """In seconds, apart from `sleeps`."""

    sleeps: float
    ran: float
    waited: float
    """For a CPU. These three are of the calling thread."""
    command_ran: float
    command_waited: float
    """These two are of the main threads of commands that it has waited for."""
    late: float
    """What of `waited` came after a command had ended, and so was for a neighbour."""
    used: float
    """By all its threads and descendants."""


class Stopwatch:
    """Wall time, less the time for which other programs or guests kept this thread off its CPU.

    Sleeps and stalls of the benchmark's own stay in. So does waiting for its own other threads and
    processes: no less is counted than the CPU time that they used between them.
    """

    def __init__(self, cpus: int, synchronize: Callable[[], None]) -> None:
        self._cpus, self._synchronize = cpus, synchronize
        self._command_ran = self._command_waited = self._late = 0.0
        # Kernels that have no scheduler statistics, such as gVisor, count CPU time too coarsely.
        self._trusts_cpu_time = any(placing.scheduler_times("thread-self"))

    def await_command(self, pid: int) -> None:
        """Returns when the process has ended, and leaves it to be reaped."""
        before = _waited()
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        self._late += _waited() - before
        ran, waited = placing.scheduler_times(str(pid))
        self._command_ran += ran / 1e9
        self._command_waited += waited / 1e9

    def time(self, call: Callable[[], object], calls: int) -> float:
        loop = itertools.repeat(None, calls)
        self._synchronize()
        before = self._counters()
        start = time.perf_counter()
        for _ in loop:
            call()
        self._synchronize()
        wall = time.perf_counter() - start
        spent = Counters(*(new - old for old, new in zip(before, self._counters())))
        # What its helpers used and the other CPUs cannot have held was used on this one.
        helpers = max(spent.used - spent.ran - (self._cpus - 1) * wall, 0)
        # A thread's CPU time also leaves out what a hypervisor took.
        own = spent.ran if self._trusts_cpu_time and not spent.sleeps else wall - spent.waited
        own += min(spent.waited - spent.late, helpers)
        own -= max(spent.command_waited - max(helpers - spent.command_ran, 0), 0)
        return max(min(wall, max(own, spent.used / self._cpus)), 1e-9)

    def _counters(self) -> Counters:
        waited = _waited()
        reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
        children = reaped.ru_utime + reaped.ru_stime + placing.living_descendants_seconds()
        return Counters(
            resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw,
            time.thread_time(),
            waited,
            self._command_ran,
            self._command_waited,
            self._late,
            time.process_time() + children,
        )


def _waited() -> float:
    return placing.scheduler_times("thread-self")[1] / 1e9
