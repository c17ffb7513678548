"""A command that times itself, and whose every row is a benchmark."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import NamedTuple

from abtool import formats
from abtool.errors import UsageError
from abtool.formats.reading import Reading, by_name, failed
from abtool.machine import cpu
from abtool.measure.runner import EndedError, Runner
from abtool.measure.workers import Message, Worker
from abtool.recipe.model import Command
from abtool.results import Ending


class Run(NamedTuple):
    rows: list[Reading]
    failure: Ending | None = None


@dataclass(eq=False)
class Reporter:
    settings: Command
    request: Message
    _latest: Sequence[tuple[Run, dict[str, Reading]]] = ()
    _workers: Sequence[Worker] = ()
    _served: set[str] = field(default_factory=set)
    _first: int = 0

    def warm_up(self, runners: Sequence[Runner]) -> list[str]:
        """Runs it on both sides, and returns the rows that either has."""
        self._run_both(runners, {"cpus": cpu.allowed(), "seed": 0})
        return list(dict.fromkeys(name for _, named in self._latest for name in named))

    def readings(self, runners: Sequence[Runner], how: Message, name: str) -> list[Reading]:
        """Of one row. A pair of runs serves each row once. A row that is absent has failed."""
        workers = [runner.worker for runner in runners]
        if name in self._served or workers != self._workers:
            self._run_both(runners, how)
            self._workers, self._served = workers, set()
        self._served.add(name)
        found = [named.get(name) for _, named in self._latest]
        known = next(filter(None, found), Reading(name))
        sizes = [
            [row.size for row in run.rows if row.name == known.name] for run, _ in self._latest
        ]
        if not all(found) and all(sizes) and len(sizes[0]) == len(sizes[1]):
            return [failed(name, "the sides ran it at different sizes", "skipped")] * 2
        absent = Ending(outcome="error", detail="the command did not report it")
        return [
            row or Reading(name, failure=run.failure or absent)
            for row, (run, _) in zip(found, self._latest, strict=True)
        ]

    def _run_both(self, runners: Sequence[Runner], how: Message) -> None:
        self._first = 1 - self._first
        runs = {side: self._run(runners[side], how) for side in (self._first, 1 - self._first)}
        self._latest = list(
            zip((runs[0], runs[1]), by_name(runs[0].rows, runs[1].rows), strict=True)
        )

    def _run(self, runner: Runner, how: Message) -> Run:
        stdout = runner.worker.outputs_file.with_name("stdout")
        output = stdout.with_name(f"output.{formats.suffix(self.settings.format)}")
        for old in (stdout, output):
            old.unlink(missing_ok=True)
        known = self._files(runner)
        earlier = {path: self._earlier(path) for path in sorted(known, key=known.__getitem__)[-8:]}
        runner.patience = self.settings.timeout
        runner.fork(
            {**self.request, **how, "stdout": str(stdout), "env": {"ABTOOL_OUTPUT": str(output)}}
        )
        runner.await_fork()
        with suppress(EndedError):
            runner.set_up()
        ended, runner.ended = runner.ended, None
        written = [path for path, time in self._files(runner).items() if time != known.get(path)]
        rows = []
        try:
            if self.settings.file and not written:
                raise UsageError(f"it wrote no {self.settings.file}")
            for path in written or [output if output.exists() else stdout]:
                found, before = formats.read(path, self.settings.format)[1], earlier.get(path, [])
                is_appended = len(found) > len(before) and found[: len(before)] == before
                rows += found[len(before) :] if is_appended else found
        except UsageError as error:
            return Run([], ended or Ending(outcome="error", detail=str(error)))
        # A status other than 0 may only say that one row failed, and then that row says so.
        return Run([], ended) if ended and not any(row.failure for row in rows) else Run(rows)

    def _earlier(self, path: Path) -> list[Reading]:
        try:
            return formats.read(path)[1]
        except UsageError:
            return []

    def _files(self, runner: Runner) -> dict[Path, int]:
        """Those that `file` matches, with the time of their last change."""
        stage = runner.worker.stage
        is_built = stage.variant.side.method == "source"
        root = stage.variant.tree if is_built else os.path.dirname(self.request["path"])
        pattern = Template(self.settings.file or "").safe_substitute(
            TMPDIR=glob.escape(stage.env["TMPDIR"])
        )
        names = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
        paths = (Path(root, name) for name in sorted(names))
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}
