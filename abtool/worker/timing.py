"""Timing slices of calls, in a benchmark's own process."""

from __future__ import annotations

import contextlib
import gc
import itertools
import json
import os
import socket
import time
from collections.abc import Callable


def pin(cpus: list[int]) -> None:
    """Keep every thread of this process on these CPUs."""
    for thread in map(int, os.listdir("/proc/self/task")):
        with contextlib.suppress(ProcessLookupError):
            if not os.sched_getaffinity(thread) <= set(cpus):
                os.sched_setaffinity(thread, cpus)


def serve(
    call: Callable[[], object],
    cpus: list[int],
    channel: int,
    prove: Callable[[], str | None],
    synchronize: Callable[[], None],
) -> None:
    """Make the first call, then time one slice for each line that arrives on the channel."""
    gc.freeze()
    first = _time(call, 1, len(cpus), synchronize)
    pin(cpus)
    with socket.socket(fileno=channel).makefile("rw") as lines:
        print(json.dumps({"seconds": first, "loaded": prove()}), file=lines, flush=True)
        for line in lines:
            wanted = json.loads(line)
            for _ in range(wanted["settle"]):
                call()
            seconds = _time(call, wanted["calls"], len(cpus), synchronize)
            print(json.dumps({"seconds": seconds}), file=lines, flush=True)


def _time(
    call: Callable[[], object], calls: int, cpus: int, synchronize: Callable[[], None]
) -> float:
    """Wall time, less the time for which other programs kept this thread off its CPU.

    Sleeps and stalls of the benchmark's own stay in. So does waiting for its own other threads:
    no less is counted than the CPU time that they used between them.
    """
    loop = itertools.repeat(None, calls)
    synchronize()
    waited, used = _waited(), time.process_time()
    start = time.perf_counter()
    for _ in loop:
        call()
    synchronize()
    wall = time.perf_counter() - start
    used, waited = time.process_time() - used, _waited() - waited
    return min(wall, max(wall - waited, used / cpus))


def _waited() -> float:
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) / 1e9
    except FileNotFoundError:  # a kernel without CONFIG_SCHED_INFO
        return 0.0
