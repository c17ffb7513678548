"""A command as a benchmark: each call runs it once."""

from __future__ import annotations

import os
import re
import resource
import shutil
import signal
from pathlib import Path

from abtool.worker import outcomes
from abtool.worker.outcomes import Message
from abtool.worker.timing import Stopwatch


class CommandError(Exception):
    def __init__(self, answer: Message) -> None:
        self.answer = answer


class Command:
    def __init__(self, request: Message, stopwatch: Stopwatch) -> None:
        text, recipe_folder = request["command"], os.path.dirname(request["path"])
        self._stopwatch = stopwatch
        self._proof = Path.cwd() / "proof"
        os.environ.update(ABTOOL_RECIPE_DIR=recipe_folder, ABTOOL_PROOF=str(self._proof))
        os.environ.update(request.get("env", {}))
        os.chdir(os.environ["ABTOOL_TREE"] if request["has_project"] else recipe_folder)
        self._environment: dict[bytes, bytes] = {}
        stdout = request.get("stdout") or request.get("log") or os.devnull
        self._stdout = (os.POSIX_SPAWN_OPEN, 1, stdout, os.O_WRONLY | os.O_CREAT, 0o600)
        # A shell's own start would water down the ratio, so plain words do without it.
        words = text.split() if re.fullmatch(r"[\w ./=:,+@%-]+", text) else []
        program = shutil.which(words[0]) if words else None
        self._program = program or "/bin/sh"
        self._words = words if program else ["sh", "-c", text]

    def __call__(self) -> None:
        self._environment = self._environment or dict(os.environb)
        pid = os.posix_spawn(
            self._program,
            self._words,
            self._environment,
            file_actions=[self._stdout],
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores these
        )
        self._stopwatch.await_command(pid)
        if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            raise CommandError(outcomes.of_status(status))

    def peak_bytes(self) -> tuple[int, int]:
        """Of its largest process."""
        peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        return peak, peak

    def prove(self) -> str | None:
        """The grafted library that some process of the command has run."""
        return self._proof.read_text() if self._proof.exists() else None
