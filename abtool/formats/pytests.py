"""pytest-benchmark's JSON. A file is one process, and leaves out the tests that failed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from abtool.formats.reading import Reading, measured
from abtool.results import SECONDS


class _Stats(msgspec.Struct):
    median: float
    data: list[float] = []


class _Row(msgspec.Struct):
    name: str
    stats: _Stats
    fullname: str = ""


def read(document: Any) -> Iterator[Reading]:
    for row in msgspec.convert(document["benchmarks"], list[_Row]):
        reading = measured(row.name, SECONDS, [row.stats.data or [row.stats.median]])
        yield replace(reading, tags={"in": row.fullname.removesuffix(f"::{row.name}")})
