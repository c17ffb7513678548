"""What every format is read into."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from abtool.results import Ending, Metric, Outcome


class Amount(NamedTuple):
    unit: str
    processes: list[list[float]]
    """The samples of each."""

    @property
    def median(self) -> float:
        return statistics.median(sample for samples in self.processes for sample in samples)


@dataclass(frozen=True)
class Reading:
    name: str
    figures: dict[Metric, Amount] = field(default_factory=dict)
    failure: Ending | None = None
    is_a_check: bool = False
    """It passes or fails, and has no figures."""
    size: dict[str, str] = field(default_factory=dict)
    """Rows that differ in this did other work, and are never compared."""
    tags: dict[str, str] = field(default_factory=dict)
    """These tell rows of one name apart, where a side has several."""
    kernel: str = ""
    command: str = ""
    """That runs it again."""
    lost_runs: int = 0
    """Runs that failed, beside those that gave the figures."""


def measured(name: str, unit: str, processes: Iterable[Iterable[float]]) -> Reading:
    """A row of one figure. It has failed if that is absent, zero or not a number."""
    kept = [samples for samples in map(list, processes) if samples]
    bad = [sample for samples in kept for sample in samples if not 0 < sample < math.inf]
    if bad or not kept:
        return failed(name, f"its value is {bad[0]:g}" if bad else "it has no value")
    return Reading(name, {"time": Amount(unit, kept)})


def failed(name: str, detail: str, outcome: Outcome = "error") -> Reading:
    return Reading(name, failure=Ending(outcome=outcome, detail=detail[:1000]))


def check(name: str, status: str) -> Reading:
    """By the words of PyTorch's accuracy runs."""
    outcomes: dict[str, Outcome] = {
        "pass_due_to_skip": "skipped",
        "fail_accuracy": "wrong",
        "eager_two_runs_differ": "wrong",
        "oom": "oom",
        "timeout": "hang",
    }
    word = status.lower()
    row = Reading(name) if word == "pass" else failed(name, status, outcomes.get(word, "error"))
    return replace(row, is_a_check=True)


def by_name(*sides: Sequence[Reading]) -> list[dict[str, Reading]]:
    """For each side, its repeats merged, under names that tell unlike rows apart."""
    seen: dict[tuple[str, str, int | None], set[str]] = defaultdict(set)
    for side, rows in enumerate(sides):
        for row in rows:
            for scope, labels in ((None, row.size), (side, row.tags)):
                for key, value in labels.items():
                    seen[row.name, key, scope].add(value)
    varying = {(name, key) for (name, key, _), values in seen.items() if len(values) > 1}
    found = []
    for rows in sides:
        groups = defaultdict(list)
        for row in rows:
            shown = [
                f"{k}={v}" for k, v in (row.tags | row.size).items() if (row.name, k) in varying
            ]
            groups[row.name + f"[{','.join(shown)}]" * bool(shown), row.is_a_check].append(row)
        # A model may have both a time and an accuracy.
        names = {
            key: key[0] + " (accuracy)" * (key[1] and (key[0], False) in groups) for key in groups
        }
        found.append({names[key]: _merged(names[key], group) for key, group in groups.items()})
    return found


def _merged(name: str, runs: Sequence[Reading]) -> Reading:
    good = [run for run in runs if not run.failure]
    if not good or (runs[0].is_a_check and runs[-1] not in good):
        return replace(runs[-1], name=name)
    figures = {}
    for metric, amount in good[0].figures.items():
        amounts = [run.figures[metric] for run in good if metric in run.figures]
        if any(other.unit != amount.unit for other in amounts):
            raise ValueError(f"{name} comes in more than one unit")
        figures[metric] = Amount(amount.unit, [one for other in amounts for one in other.processes])
    return replace(good[0], name=name, figures=figures, lost_runs=len(runs) - len(good))
