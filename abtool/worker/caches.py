"""Keeping what a benchmark's calls have compiled from making the next first call a warm one."""

from __future__ import annotations

import contextlib
import json
import shutil
from pathlib import Path


def note(tmp: str, record: str) -> None:
    """After the set-up, whose own files may stay."""
    Path(record).write_text(json.dumps(list(map(str, Path(tmp).rglob("*")))))


def restore(tmp: str, record: str) -> None:
    """Delete what has come since the note, if there is one."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        kept = set(map(Path, json.loads(Path(record).read_text())))
        Path(record).unlink()
        for path in set(Path(tmp).rglob("*")) - kept:
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                path.unlink()
