"""Finding out which cases and benchmarks the user's files hold, and what each side is."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from abtool.errors import BuildError, GraftError, UsageError
from abtool.machine import cpu
from abtool.measure.workers import Message, Setup, Workers, by_setup, ending
from abtool.recipe.files import UserFile
from abtool.results import Pace
from abtool.variants.stage import Stage


@dataclass(frozen=True)
class Item:
    """One case or benchmark."""

    name: str
    file: UserFile
    lacks: tuple[str, ...] = ()
    """The CPU features that it needs and this machine has not."""
    command: str | None = None
    """Its `file` is then the recipe."""
    pace: Pace | None = None
    """From an earlier comparison of a benchmark, which then needs no calibration."""

    @property
    def request(self) -> Message:
        where = {"path": str(self.file.path), "style": self.file.style}
        return {**where, "name": self.name, "command": self.command}

    @property
    def suite(self) -> str:
        return "commands" if self.command else self.file.path.stem

    @property
    def why_not_here(self) -> str | None:
        return f"this CPU lacks {', '.join(self.lacks)}" if self.lacks else None


class Wanted(NamedTuple):
    file: UserFile
    kind: str
    """`case` or `bench`."""


class Collected(NamedTuple):
    cases: list[Item]
    benchmarks: list[Item]
    empty: list[Wanted]


def refuse_absent_imports(stage: Stage, wanted: Sequence[Wanted], coming: Collection[str]) -> None:
    """Before a long build: these imports come first in their files, so nothing can help them."""
    importers: dict[str, Path] = {}
    for file, _ in wanted:
        folder = file.path.parent
        # A neighbour may extend sys.path, or stand for a module of the built tree.
        has_neighbour = any(
            any(folder.glob(f"{name}.*")) or (folder / name).is_dir() for name in file.packages
        )
        if file.style == "declared" and not has_neighbour:
            importers |= {name: file.path for name in file.packages if name not in coming}
    if importers:
        for name in stage.ask({"task": "absent", "modules": list(importers)})["modules"]:
            raise UsageError(
                f"{importers[name]} does not import: {stage.variant.side.name} has no "
                f"module named {name!r}"
            )


def collect(
    wanted: Sequence[Wanted],
    commands: Mapping[str, str],
    workers: Workers,
    timeout: float,
    threads: int | None,
) -> Collected:
    """Also notes in each side what it reports of itself.

    `threads` is what the first round will ask for, which can then use the same workers.
    """
    found: dict[Wanted, list[Item]] = {
        w: [Item(w.file.path.stem, w.file)] for w in wanted if w.file.style == "script"
    }
    for w in wanted:
        if w.file.style == "command":
            found[w] = [Item(name, w.file, command=text) for name, text in commands.items()]
    groups = by_setup((w for w in wanted if w not in found), collect_tests=False)
    first, *_ = groups or by_setup(wanted, collect_tests=False)
    _describe(workers, first._replace(threads=threads), timeout)
    for setup, group in groups.items():
        workers.prepare(setup._replace(threads=threads))
        found |= {member: _declared(member, workers, timeout) for member in group}
    cases, benchmarks = (
        [item for w in wanted if w.kind == kind for item in found[w]] for kind in ("case", "bench")
    )
    _refuse_twins(cases)
    _refuse_twins(benchmarks)
    return Collected(cases, benchmarks, [w for w in wanted if not found[w]])


def select(items: Sequence[Item], globs: Sequence[str]) -> list[Item]:
    """`*` and `?` match. Brackets are literal, because names are full of them."""
    either = "|".join(
        re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".") for glob in globs or "*"
    )
    return [item for item in items if re.fullmatch(either, item.name, re.DOTALL)]


def _describe(workers: Workers, setup: Setup, timeout: float) -> None:
    workers.prepare(setup)
    failures = []
    for worker in (workers[0], workers[1]):
        answer = worker.ask({"task": "describe", "timeout": max(timeout, 120)})
        side = worker.stage.variant.side
        side.python = answer.get("python", "")
        side.reports = answer.get("facts", {}).get("reports")
        if answer["outcome"] != "pass":
            failures.append(f"{side.name} does not load: {_cause(answer)}")
        if side.library and answer.get("loaded") != side.library.sha256:
            cause = (
                _cause(answer)
                if answer["outcome"] != "pass"
                else "importing the host did not load it"
            )
            raise GraftError(
                f"the graft of {side.name} failed: {cause}\nCheck graft.module in the "
                "recipe, or use --host source"
            )
    if len(failures) == 2:
        raise BuildError(failures[0])


def _declared(wanted: Wanted, workers: Workers, timeout: float) -> list[Item]:
    """What either side finds. On a side where the file does not import, each of them will fail."""
    file = wanted.file
    request = {
        "task": "collect",
        "path": str(file.path),
        "style": file.style,
        "timeout": max(timeout, 60),
    }
    answers = [workers[side].ask(request) for side in (0, 1)]
    listings = [answer["found"] for answer in answers if "found" in answer]
    if not listings and any(answer["outcome"] == "skipped" for answer in answers):
        return [Item(file.path.stem, file)]
    if not listings:
        raise UsageError(f"{file.path} does not import: {_cause(answers[0])}")
    items: dict[str, Item] = {}
    for listing in listings:
        here = [
            Item(name, file, tuple(flag for flag in needs if flag.lower() not in cpu.flags()))
            for kind, name, needs in listing
            if kind == wanted.kind
        ]
        _refuse_twins(here)
        items |= {item.name: item for item in here}
    return list(items.values())


def _cause(answer: Message) -> str:
    ended = ending(answer)
    return f"{ended.detail or 'it exited'}\n{ended.stack}".rstrip()


def _refuse_twins(items: Sequence[Item]) -> None:
    seen: dict[str, Item] = {}
    for item in items:
        if (twin := seen.setdefault(item.name, item)) is not item:
            raise UsageError(
                f"{item.name} is declared twice, in {twin.file.path} and in "
                f"{item.file.path}. Rename one"
            )
