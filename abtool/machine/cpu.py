"""The processor: its name, its features, and which CPUs to measure on."""

import functools
import os
import platform
from pathlib import Path


@functools.cache
def _first_processor() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def model() -> str:
    return _first_processor().get("model name") or platform.machine()


def flags() -> frozenset[str]:
    fields = _first_processor()
    return frozenset((fields.get("flags") or fields.get("Features", "")).split())


def allowed() -> list[int]:
    return sorted(os.sched_getaffinity(0))
