"""Which CPUs to measure on. Without topology files, each CPU is a core, and all are one node."""

import os
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, zip_longest
from typing import NamedTuple

from abtool.machine import sysfs


class _Core(NamedTuple):
    """The better of two cores sorts last."""

    speed: int
    quiet: bool
    """It is not the core of CPU 0, which takes most interrupts."""
    cpus: list[int]
    node: str
    cache: str


def choose(count: int) -> list[int]:
    """That many of the allowed CPUs, or all of them if there are fewer."""
    ranked = _ranked()
    nodes = _grouped(ranked, lambda core: core.node)
    caches = _grouped(ranked, lambda core: (core.node, core.cache))
    if fitting := [group[:count] for group in caches + nodes if len(group) >= count]:
        chosen = max(fitting, key=_merit)
    else:
        chosen = list(chain(*sorted(nodes, key=len, reverse=True)))
    siblings_last = chain(*zip_longest(*(core.cpus for core in chosen)))
    return sorted([cpu for cpu in siblings_last if cpu is not None][:count])


def cores() -> int:
    """The physical cores allowed in the NUMA node that has the most."""
    return max(map(len, _grouped(_ranked(), lambda core: core.node)))


def _merit(group: list[_Core]) -> tuple[int, bool, bool]:
    return (
        sum(core.speed for core in group),
        len({core.cache for core in group}) == 1,
        all(core.quiet for core in group),
    )


def _grouped(ranked: list[_Core], key: Callable[[_Core], object]) -> list[list[_Core]]:
    groups = defaultdict(list)
    for core in ranked:
        groups[key(core)].append(core)
    return list(groups.values())


def _ranked() -> list[_Core]:
    allowed = _allowed()
    performance_cores = sysfs.cpu_list("../../cpu_core/cpus")
    found = []
    for siblings in set(map(_siblings, allowed)):
        cpus = sorted(siblings & allowed, key=lambda cpu: (cpu == 0, cpu))
        folder = f"cpu{cpus[0]}"
        # In coarse steps, because cores of one kind differ a little in their highest clock.
        capacity = round(int(sysfs.read(f"{folder}/cpu_capacity") or 1024) / 256)
        nodes = sysfs.names(f"{folder}/node[0-9]*")
        caches = sysfs.names(f"{folder}/cache/index*/shared_cpu_list")
        found.append(
            _Core(
                speed=capacity + (cpus[0] in performance_cores),
                quiet=0 not in siblings,
                cpus=cpus,
                node=os.path.basename(nodes[0]) if nodes else "",
                cache=sysfs.read(caches[-1]) if caches else "",
            )
        )
    return sorted(found, reverse=True)


def _allowed() -> set[int]:
    given = os.sched_getaffinity(0)
    return given & sysfs.cpu_list("online") or given


def _siblings(cpu: int) -> frozenset[int]:
    return frozenset({cpu} | sysfs.cpu_list(f"cpu{cpu}/topology/thread_siblings_list"))


def counts(text: str) -> list[int]:
    """Thread counts, from a list such as `1,all`."""
    words = text.replace("all", str(cores())).replace(" ", "").split(",")
    if not all(word.isdecimal() and int(word) for word in words):
        raise ValueError(f"{text!r} is not a list of thread counts, such as 1,all")
    return list(dict.fromkeys(map(int, words)))
