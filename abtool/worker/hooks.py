"""The recipe's hooks: what only the recipe knows about its host."""

from __future__ import annotations

import contextlib
import random
import runpy
import sys
from typing import Any


class Hooks:
    def __init__(self, path: str | None) -> None:
        self._functions = runpy.run_path(path) if path else {}

    def describe(self) -> dict[str, Any]:
        return dict(self._functions.get("describe", dict)())

    def one_thread(self) -> Any:
        """A context in which user code starts no thread pool, so that it is safe to fork after."""
        return self._functions.get("one_thread", contextlib.nullcontext)()

    def synchronize(self) -> None:
        """Wait for work that calls have only queued."""
        self._functions.get("synchronize", tuple)()

    def seed(self, number: int) -> None:
        random.seed(number)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(number)
        if "seed" in self._functions:
            self._functions["seed"](number)
