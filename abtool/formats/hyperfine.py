"""hyperfine's JSON. Each time is of a process of its own."""

from collections.abc import Iterator
from typing import Any

import msgspec

from abtool.formats.reading import Reading, failed, measured, numbered
from abtool.results import SECONDS


class _Row(msgspec.Struct):
    command: str
    mean: float
    median: float | None = None
    times: list[float] | None = None
    exit_codes: list[int | None] = []


def read(document: Any) -> Iterator[Reading]:
    return numbered(_rows(document))


def _rows(document: Any) -> Iterator[Reading]:
    for row in msgspec.convert(document["results"], list[_Row]):
        name = row.command
        if bad := [code for code in row.exit_codes if code != 0]:
            how = "a signal" if bad[0] is None else f"exit status {bad[0]}"
            detail = f"{len(bad)} of {len(row.exit_codes)} runs failed, the first with {how}"
            yield failed(name, detail, "crash" if bad[0] is None else "wrong")
        else:
            # It subtracts the shell's start, and writes 0 for what was quicker than that.
            times = [max(time, 1e-6) for time in row.times or [row.median or row.mean]]
            yield measured(name, SECONDS, ([time] for time in times))
