"""The user's cases and benchmarks, set up to run on any variants of the project."""

import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import psutil

from abtool import results
from abtool.errors import UsageError
from abtool.jobs.options import Options
from abtool.machine import cpu, knobs, priority, topology, turns
from abtool.measure import collect
from abtool.measure.benchmarks import BenchmarkRunner
from abtool.measure.cases import CaseRunner
from abtool.measure.collect import Item, Wanted
from abtool.measure.limits import Limits
from abtool.measure.workers import Workers
from abtool.progress import Progress
from abtool.recipe import files
from abtool.variants import cache, prebuilt
from abtool.variants.plan import Plan
from abtool.variants.stage import Stage, staged
from abtool.variants.variant import Variant

PYTEST = "pytest==8.4.2"
"""For sides that have none. The last release that runs on Python 3.9."""


class Items(NamedTuple):
    cases: list[Item]
    benchmarks: list[Item]


class Quiet(NamedTuple):
    cpus: dict[int, list[int]]
    """For each thread count."""
    knobs: dict[str, str]


class Rig:
    def __init__(self, options: Options, progress: Progress) -> None:
        if max(options.threads) > len(cpu.allowed()):
            raise UsageError(
                f"--threads {max(options.threads)}: only {len(cpu.allowed())} CPUs are available"
            )
        self.options, self.progress = options, progress
        self.plan = Plan(options, progress)
        self._wanted = _wanted(options, self.plan)

    def sides(self, commits: Sequence[str | None] = (None, None)) -> list[Variant]:
        """Builds them. `commits` are what their names stood for earlier."""
        plan = self.plan

        def preflight(stand_in: Variant, coming: Collection[str]) -> None:
            with staged(stand_in, plan.shop) as stage:
                collect.refuse_absent_imports(stage, self._wanted, coming)

        own_files = [
            *(w.file.path for w in self._wanted),
            *map(Path, (*plan.recipe.cases, *plan.recipe.benches)),
            *self.options.outputs,
        ]
        built = plan.variants(own_files, preflight, commits)
        for variant in built:
            if variant.side.commit:
                cache.hint(variant.side.commit)
        return built

    def fingerprint(self, sides: Sequence[Variant]) -> str:
        """The same for two runs that ask the same of the same variants."""
        options = self.options
        return cache.key(
            (
                [(v.folders, v.side.commit, sorted(v.side.env.items())) for v in sides],
                [(w.file.path, w.kind, cache.sha256(w.file.path)) for w in self._wanted],
                (self.plan.recipe, self.plan.sub, self.plan.shop.runtime.image),
                (list(options.only), list(options.threads), options.threshold, options.timeout),
            )
        )

    def stage(self, variant: Variant) -> AbstractContextManager[Stage]:
        plan, paths = self.plan, [w.file.path for w in self._wanted]
        # A file in the project may read its data from anywhere in it.
        holders = {path.parent for path in (*paths, *map(Path.resolve, paths))}
        folders = sorted(
            {plan.root if f.is_relative_to(plan.root) and plan.in_git else f for f in holders}
        )
        folders += map(Path, plan.recipe.run.mounts)
        has_tests = any(w.file.style == "pytest" for w in self._wanted)
        spare = prebuilt.spare_site(PYTEST, variant, plan.shop) if has_tests else None
        return staged(variant, plan.shop, paths, folders, spare)

    def workers(self, stages: Sequence[Stage]) -> AbstractContextManager[Workers]:
        limit = self.plan.recipe.run.memory_mb
        memory = limit << 20 if limit else int(0.9 * psutil.virtual_memory().available)
        return closing(Workers(stages, memory, self.options.timeout))

    @contextmanager
    def working(self, variants: Sequence[Variant]) -> Iterator[Workers]:
        with ExitStack() as stack:
            with ThreadPoolExecutor() as pool:  # containers start side by side
                stages = list(pool.map(stack.enter_context, list(map(self.stage, variants))))
            yield stack.enter_context(self.workers(stages))

    def items(self, workers: Workers) -> Items:
        options, wanted = self.options, self._wanted
        threads = options.threads[0] if all(w.kind == "bench" for w in wanted) else None
        with turns.shared(self.progress):
            commands = self.plan.recipe.commands
            found = collect.collect(wanted, commands, workers, options.timeout, threads)
        for file, kind in found.empty:
            # A recipe's pattern may also match helper modules, and files of the other kind.
            named = options.cases or options.benches
            if named or file.style == "pytest" or not (found.cases or found.benchmarks):
                lacking = "test" if file.style == "pytest" else f"@abtool.{kind}"
                raise UsageError(f"{file.path} holds no {lacking}")
        cases, benchmarks = (collect.select(items, options.only) for items in found[:2])
        if not cases and not benchmarks:
            names = ", ".join(item.name for item in [*found.cases, *found.benchmarks][:10])
            raise UsageError(
                f"--only {' '.join(options.only)} matches nothing. Some names: {names}"
            )
        return Items(cases, benchmarks)

    def begin(self, a: Variant, b: Variant, command: str = "") -> results.Result:
        """A result that has no rows yet."""
        result = results.Result(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            command=command,
            sub=self.plan.sub,
            a=a.side,
            b=b.side,
            runtime=self.plan.shop.runtime.description,
            cpu=cpu.model(),
            threshold=self.options.threshold,
            notes=list(self.plan.notes),
        )
        if a.tree == b.tree and a.side.method != "python" and a.side.env == b.side.env:
            result.notes.append(
                "Both sides are the same variant: nothing that goes into them differs."
            )
        elif (
            a.graft and b.graft and a.graft["sha256"] == b.graft["sha256"] and not a.graft["needed"]
        ):
            result.notes.append("Both sides have the same library, byte for byte.")
        return result

    def compare(
        self, workers: Workers, items: Items, result: results.Result, budget: float
    ) -> None:
        """Adds the rows to the result."""
        cases, benchmarks = items
        if cases:
            with (
                turns.shared(self.progress),
                self.progress.task(f"Running {_count(cases, 'case')}") as advance,
            ):
                start = time.monotonic()
                limits = Limits(
                    self.options.timeout, start + (budget / 2 if benchmarks else budget)
                )
                result.cases = CaseRunner(workers, limits, result.errors).run(cases, advance)
                budget -= time.monotonic() - start
        if benchmarks:
            self.time(workers, benchmarks, self.options.threads, result, budget)
        if self.plan.shop.runtime.image:
            result.errors += _unmounted(result)
        ran = any(c.verdict != "skipped" for c in result.cases) or any(
            r.ratio or r.regressed for r in result.benchmarks
        )
        if not ran:
            result.errors.append(
                "Nothing was exercised: no case ran, and no benchmark was timed on both sides."
            )

    def time(
        self,
        workers: Workers,
        benchmarks: Sequence[Item],
        threads: Sequence[int],
        result: results.Result,
        budget: float,
    ) -> None:
        with (
            self.quiet(threads) as quiet,
            self.progress.task(f"Measuring {_count(benchmarks, 'benchmark')}") as advance,
        ):
            limits = Limits(self.options.timeout, time.monotonic() + budget)
            runner = BenchmarkRunner(workers, limits, result, quiet.cpus)
            runner.run(benchmarks, advance)
            workers.close()
        result.machine = results.Machine(
            cpus=_all(quiet.cpus),
            pinned=runner.pinned,
            priority_raised=runner.priority_raised,
            knobs=quiet.knobs,
        )

    @contextmanager
    def quiet(self, threads: Collection[int]) -> Iterator[Quiet]:
        """The machine, alone and stabilised, for timing."""
        cpus = {count: topology.choose(count) for count in threads}
        with (
            turns.alone(self.progress),
            knobs.stabilised(_all(cpus), self.progress) as found,
            priority.raised(),
        ):
            yield Quiet(cpus, {knob.name: str(knob.state) for knob in found})


def _all(cpus: dict[int, list[int]]) -> list[int]:
    return sorted({number for chosen in cpus.values() for number in chosen})


def _wanted(options: Options, plan: Plan) -> list[Wanted]:
    own = options.cases or options.benches
    cases, benches = (
        (options.cases, options.benches) if own else (plan.recipe.cases, plan.recipe.benches)
    )
    wanted = [
        Wanted(files.inspect(path, benchmarks=kind == "bench"), kind)
        for kind, names in (("case", cases), ("bench", benches))
        for path in dict.fromkeys(Path(os.path.abspath(plan.path(name))) for name in names)
    ]
    if plan.recipe.commands and plan.recipe_file and not own:
        wanted.append(Wanted(files.UserFile(plan.recipe_file, "command", ()), "bench"))
    if not wanted:
        raise UsageError(
            "there is nothing to run. Pass --case or --bench, or list them in an "
            "abtool.toml (`abtool init`)"
        )
    return wanted


def _unmounted(result: results.Result) -> list[str]:
    """What failed for want of a file that only the container lacks has not been exercised."""
    endings: list[tuple[str, results.Ending]] = [
        (c.name, c.a) for c in result.cases if c.verdict == "failing"
    ]
    endings += [
        (row.name, row.a.failure) for row in result.benchmarks if row.a.failure and row.b.failure
    ]
    return [
        f"{name} needs {absent[1]}, which the container cannot see. Add it to run.mounts "
        "in the recipe, or pass --runtime local"
        for name, ended in endings
        if (absent := re.search("No such file or directory: '(/.*)'", ended.detail))
        and os.path.exists(absent[1])
    ]


def _count(items: Sequence[object], noun: str) -> str:
    return f"{len(items)} {noun}{'s' * (len(items) != 1)}"
