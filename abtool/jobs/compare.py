"""Build both sides, run the cases and the benchmarks, and return the result."""

import math

from abtool import results
from abtool.jobs import evidence, saved
from abtool.jobs.options import Options
from abtool.jobs.rig import Rig
from abtool.machine import turns
from abtool.progress import Progress

__all__ = ["Options", "compare"]


def compare(
    options: Options, progress: Progress | None = None, command: str = ""
) -> results.Result:
    """Raises `AbtoolError` when it cannot get as far as measuring. `command` is for the report."""
    progress = progress or Progress()
    with turns.shared(progress):
        rig = Rig(options, progress)
        a, b = rig.sides()
    result, fingerprint = rig.begin(a, b, command), rig.fingerprint((a, b))
    with rig.working((a, b)) as workers:
        evidence.gather(rig, workers, rig.items(workers), result, options.budget or math.inf)
    result = results.publishable(result)
    saved.remember(rig.plan, options, fingerprint, result)
    return result
