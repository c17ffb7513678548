"""Turning the way in which user code ended into an outcome."""

from __future__ import annotations

import os
import re
import signal
import sys
import traceback
from typing import Any

Message = dict[str, Any]

# Allocators word it in their own ways, and bindings pass it on as any type of exception.
NO_MEMORY = re.compile(r"can(no|')t allocate memory|out of memory|std::bad_alloc", re.IGNORECASE)
OWN_FOLDER = os.path.dirname(__file__)


def of_exception(error: BaseException) -> Message:
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    unittest = sys.modules.get("unittest")
    if unittest and isinstance(error, unittest.SkipTest):
        return {"outcome": "skipped", "detail": str(error)}
    if isinstance(error, AssertionError):
        outcome = "wrong"
    elif isinstance(error, MemoryError) or NO_MEMORY.search(text):
        outcome = "oom"
    else:
        outcome = "error"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if OWN_FOLDER not in f.filename]
    return {
        "outcome": outcome,
        "detail": text[:1000],
        "stack": "".join(traceback.format_list(frames)),
    }


def of_status(status: int) -> Message:
    """Of a process that failed. A negative status is a signal."""
    if status > 0:
        return {"outcome": "wrong", "detail": f"exit status {status}"}
    name = {s.value: s.name for s in signal.Signals}.get(-status, f"signal {-status}")
    return {"outcome": "crash", "detail": name, "signal": name}


def without_own_frames(stack: str) -> str:
    """The stack that faulthandler wrote, down to the first frame of the worker in each thread."""
    stack = stack.partition("\nExtension modules:")[0]
    return re.sub(rf'  File "{re.escape(OWN_FOLDER)}.*\n(  .*\n?)*', "", stack).strip()
