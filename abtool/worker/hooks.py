"""The recipe's hooks: what only the recipe knows about its host."""

from __future__ import annotations

import contextlib
import random
import runpy
import sys
from collections.abc import Callable, Iterable
from typing import Any

from abtool.worker.declare import device
from abtool.worker.device import Timer
from abtool.worker.outputs import Array


class Hooks:
    def __init__(self, paths: Iterable[str]) -> None:
        """The functions of later files replace those of earlier ones."""
        self._functions = {k: v for path in paths for k, v in runpy.run_path(path).items()}
        self._hook("before_imports")()
        self.synchronize: Callable[[], None] = self._hook("synchronize")
        """Wait for work that calls have only queued."""
        self.array: Callable[[object], Array | None] = self._hook("array")
        self.trace: Callable[[], None] = self._hook("trace")
        self.switch_off: Callable[[], None] = self._hook("switch_off")

    def describe(self) -> dict[str, Any]:
        return dict(self._hook("describe")() or {})

    def one_thread(self) -> Any:
        """A context in which user code starts no thread pool, so that it is safe to fork after."""
        return self._hook("one_thread")() or contextlib.nullcontext()

    def kernels(self, lines: Iterable[str]) -> list[dict[str, Any]]:
        return list(self._hook("kernels")(lines) or ())

    def require_device(self) -> None:
        if device() != "cpu":
            self._hook("require")(device())

    def timer(self) -> Timer | None:
        return self._hook("timer")(device()) or None

    def seed(self, number: int) -> None:
        random.seed(number)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(number)
        self._hook("seed")(number)

    def _hook(self, name: str) -> Any:
        return self._functions.get(name, lambda *_: None)
