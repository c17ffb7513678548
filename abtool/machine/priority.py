"""The priority of abtool's own thread, which hands the turn from side to side."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from abtool.worker.placing import raise_priority


@contextmanager
def raised() -> Iterator[bool]:
    """Yields whether that was allowed."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    try:
        yield raise_priority()
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, before)
