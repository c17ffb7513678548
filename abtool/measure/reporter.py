"""A command that times itself, and whose every row is a benchmark."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from abtool import formats
from abtool.errors import UsageError
from abtool.formats.reading import Reading, by_name
from abtool.machine import cpu
from abtool.measure.runner import EndedError, Runner
from abtool.measure.workers import Message, Worker
from abtool.recipe.model import Command
from abtool.results import Ending


class Report(NamedTuple):
    rows: dict[str, Reading]
    failure: Ending | None = None

    def row(self, name: str) -> Reading:
        """One that is absent has failed."""
        absent = Ending(outcome="error", detail="the command did not report it")
        return self.rows.get(name) or Reading(name, failure=self.failure or absent)


@dataclass(eq=False)
class Reporter:
    settings: Command
    request: Message
    _latest: Sequence[Report] = ()
    _workers: Sequence[Worker] = ()
    _served: set[str] = field(default_factory=set)
    _first: int = 0

    def reports(self, runners: Sequence[Runner], how: Message, row: str) -> Sequence[Report]:
        """One pair of runs serves each row once."""
        workers = [runner.worker for runner in runners]
        if row in self._served or workers != self._workers:
            self._first = 1 - self._first
            found = {side: self.run(runners[side], how) for side in (self._first, 1 - self._first)}
            self._latest, self._workers, self._served = (found[0], found[1]), workers, set()
        self._served.add(row)
        return self._latest

    def run(self, runner: Runner, how: Message | None = None) -> Report:
        stdout = runner.worker.outputs_file.with_name("stdout")
        output = stdout.with_name(f"output.{formats.suffix(self.settings.format)}")
        for old in (stdout, output):
            old.unlink(missing_ok=True)
        known = self._files(runner, stdout, output)
        runner.patience = self.settings.timeout
        paths = {"stdout": str(stdout), "env": {"ABTOOL_OUTPUT": str(output)}}
        runner.fork({**self.request, **(how or {"cpus": cpu.allowed(), "seed": 0}), **paths})
        runner.await_fork()
        with suppress(EndedError):
            runner.set_up()
        ended, runner.ended = runner.ended, None
        files = self._files(runner, stdout, output)
        written = [path for path, state in files.items() if state != known.get(path)]
        try:
            if not written:
                raise UsageError(f"it wrote no {self.settings.file or '$ABTOOL_OUTPUT'}")
            rows = [r for path in written for r in formats.read(path, self.settings.format)[1]]
            (named,) = by_name(rows)
        except (UsageError, ValueError) as error:
            return Report({}, ended or Ending(outcome="error", detail=str(error)))
        # A status other than 0 may only say that one row failed, and then that row says so.
        if ended and not any(row.failure for row in rows):
            return Report({}, ended)
        return Report(named)

    def _files(self, runner: Runner, stdout: Path, output: Path) -> dict[Path, int]:
        paths = [output if "ABTOOL_OUTPUT" in self.settings.command else stdout]
        if self.settings.file:
            variant = runner.worker.stage.variant
            is_built = variant.side.method == "source"
            root = variant.tree if is_built else os.path.dirname(self.request["path"])
            tmp = glob.escape(runner.worker.stage.env["TMPDIR"])
            pattern = self.settings.file.replace("${TMPDIR}", tmp).replace("$TMPDIR", tmp)
            names = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
            paths = [Path(root, name) for name in sorted(names)]
        return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}
