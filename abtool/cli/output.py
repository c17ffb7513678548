"""Where a result goes: files that are checked before the work, and standard output."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from abtool.errors import UsageError

if TYPE_CHECKING:
    from abtool.results import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "output", "Standard output gets a table on a terminal, and Markdown in a pipe."
    )
    group.add_argument("--json", metavar="FILE", help="save the result, raw samples included")
    group.add_argument("--markdown", metavar="FILE", help="save the report")


def checked_paths(args: argparse.Namespace) -> dict[str, Path]:
    named = {kind: getattr(args, kind) for kind in ("json", "markdown")}
    paths = {kind: args.folder / name for kind, name in named.items() if name is not None}
    for kind, path in paths.items():
        if not path.parent.is_dir():
            raise UsageError(f"--{kind} {path}: the folder {path.parent} does not exist")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UsageError(f"--{kind} {path}: that file cannot be written")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError("--json and --markdown name the same file")
    return paths


def deliver(result: "Result", paths: dict[str, Path], tables: bool = True) -> None:
    """A file that cannot be written after all does not cost the report on standard output."""
    from abtool import results
    from abtool.report import markdown

    report = markdown.render(result).encode()
    try:
        for kind, path in paths.items():
            path.write_bytes(results.encode(result) if kind == "json" else report)
    finally:
        if tables and sys.stdout.isatty():
            from rich.console import Console

            from abtool.report import terminal

            Console().print(terminal.render(result))
        else:
            sys.stdout.buffer.write(report)
            sys.stdout.flush()
