"""Google Benchmark's JSON. The repetitions in a file are of one process."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from abtool.formats.reading import Reading, failed, measured, numbered
from abtool.results import SECONDS

SCALES = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}


class _Row(msgspec.Struct):
    name: str
    run_name: str = ""
    family_index: int = 0
    run_type: str = "iteration"
    aggregate_name: str = ""
    real_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = "an error occurred"
    skipped: bool = False
    skip_message: str = "it skipped itself"


def read(document: Any) -> Iterator[Reading]:
    return numbered(_rows(document))


def _rows(document: Any) -> Iterator[Reading]:
    groups: dict[tuple[str, int], list[_Row]] = {}
    for row in msgspec.convert(document["benchmarks"], list[_Row]):
        if row.aggregate_name not in ("BigO", "RMS"):
            groups.setdefault((row.run_name or row.name, row.family_index), []).append(row)
    for (name, _), rows in groups.items():
        # With --benchmark_report_aggregates_only there are no samples.
        samples = [row for row in rows if row.run_type != "aggregate"] or [
            row for row in rows if row.aggregate_name == "median"
        ]
        if errors := [row.error_message for row in rows if row.error_occurred]:
            yield failed(name, errors[0])
        elif skips := [row.skip_message for row in rows if row.skipped]:
            yield failed(name, skips[0], "skipped")
        else:
            yield measured(name, SECONDS, [map(_seconds, samples)])


def _seconds(row: _Row) -> float:
    return math.nan if row.real_time is None else row.real_time * SCALES[row.time_unit]
