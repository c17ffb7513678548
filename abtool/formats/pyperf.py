"""pyperf's JSON. Each run is a process."""

from collections.abc import Iterator
from typing import Any

import msgspec

from abtool.formats.reading import Reading, failed, measured
from abtool.results import BYTES, SECONDS

UNITS = {"second": SECONDS, "byte": BYTES, "integer": "count"}


class _Run(msgspec.Struct):
    values: list[float] = []
    metadata: dict[str, Any] = {}


class _Benchmark(msgspec.Struct):
    runs: list[_Run]
    metadata: dict[str, Any] = {}


class _File(msgspec.Struct):
    benchmarks: list[_Benchmark]
    metadata: dict[str, Any] = {}


def read(document: Any) -> Iterator[Reading]:
    file = msgspec.convert(document, _File)
    for benchmark in file.benchmarks:
        facts = file.metadata | benchmark.metadata
        facts |= benchmark.runs[0].metadata if benchmark.runs else {}
        if "name" not in facts:
            raise ValueError("a benchmark has no name in its metadata")
        name, unit = str(facts["name"]), str(facts.get("unit", "second"))
        if unit in UNITS:
            yield measured(name, UNITS[unit], (run.values for run in benchmark.runs))
        else:
            yield failed(name, f"its unit, {unit}, is not known", "skipped")
