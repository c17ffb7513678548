"""pytest files as cases, one for each test."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from abtool.worker import outcomes, script
from abtool.worker.outcomes import Message

Tests = dict[str, Callable[[], Message]]

# With an empty `pythonpath`, the working copy cannot shadow the variant.
OPTIONS = "-q -s -p no:cacheprovider -p no:faulthandler -o addopts= -o pythonpath="


def with_tests(path: str, use: Callable[[Tests], Message], collecting: Any = None) -> Message:
    """Collect the file once, inside the context `collecting`, and hand its tests to `use`."""
    script.enter_folder_of(path)
    plugin = _Plugin(use, collecting or contextlib.nullcontext())
    # In a package, `append` would find the variant's copy of the test file, and refuse the two.
    in_package = os.path.exists(os.path.join(os.path.dirname(path), "__init__.py"))
    mode = f"--import-mode={'importlib' if in_package else 'append'}"
    status = pytest.main([path, *OPTIONS.split(), mode], plugins=[plugin])
    return plugin.answer or {"outcome": "error", "detail": f"pytest stopped with status {status}"}


class _Plugin:
    def __init__(self, use: Callable[[Tests], Message], collecting: Any) -> None:
        self.use = use
        self.collecting = collecting
        self.answer: Message | None = None
        self.ending: Message | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Iterator[None]:
        with self.collecting:
            yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.answer = _ending(report, None)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not self.answer:
            self.answer = self.use({self._name(i): self._runner(i) for i in session.items})
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Any:
        report = (yield).get_result()
        if not report.passed and (not self.ending or self.ending["outcome"] == "skipped"):
            self.ending = _ending(report, call.excinfo.value if call.excinfo else None)

    @staticmethod
    def _name(item: pytest.Item) -> str:
        return f"{item.path.stem}::{item.nodeid.partition('::')[2]}"

    def _runner(self, item: pytest.Item) -> Callable[[], Message]:
        def run() -> Message:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            return self.ending or {"outcome": "pass"}

        return run


def _ending(report: Any, error: BaseException | None) -> Message:
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        return {"outcome": "skipped", "detail": reason}
    stack = report.longreprtext[-4000:]
    if error is None:
        outcome = "error" if report.when == "collect" else "wrong"
        return {
            "outcome": outcome,
            "detail": stack.rpartition("\n")[2].lstrip("E "),
            "stack": stack,
        }
    ending = {**outcomes.of_exception(error), "stack": stack}
    return {**ending, "outcome": "wrong"} if isinstance(error, pytest.fail.Exception) else ending
