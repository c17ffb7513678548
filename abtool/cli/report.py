"""Render a saved result again."""

import argparse
import sys

from abtool.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT.json", help="what compare --json saved")
    parser.add_argument(
        "--format",
        choices=("markdown", "tests"),
        help="tests writes the fixed and regressed cases as a test file. Default: a table on a "
        " terminal, and Markdown in a pipe",
    )


def run(args: argparse.Namespace) -> int:
    from abtool import results
    from abtool.cli import output

    path = args.folder / args.result
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    result = results.decode(content, str(path))
    if args.format != "tests":
        output.deliver(result, {}, tables=not args.format)
        return 0
    from abtool.report import tests

    sys.stdout.write(tests.render(result))
    for case in result.cases:
        if case.source and any("__file__" in text for text in case.source.files.values()):
            print(
                f"{case.name!r} uses __file__. Data files beside it are not included.",
                file=sys.stderr,
            )
    if not any(map(results.direction, result.cases)):
        print("No case was fixed or has regressed, so the file holds no test.", file=sys.stderr)
    return 0
