"""Render a saved result again."""

import argparse

from abtool.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT.json", help="what compare --json saved")
    parser.add_argument(
        "--format",
        choices=("markdown",),
        help="default: a table on a terminal, and Markdown in a pipe",
    )


def run(args: argparse.Namespace) -> int:
    from abtool import results
    from abtool.cli import output

    path = args.folder / args.result
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    output.deliver(results.decode(content, str(path)), {}, tables=not args.format)
    return 0
