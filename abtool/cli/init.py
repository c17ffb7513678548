"""Write a starting abtool.toml."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    from abtool.jobs.init import init

    for path in init(args.folder):
        print(f"Wrote {path}")
    return 0
