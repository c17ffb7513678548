"""The user's cases and benchmarks, set up to run on any variants of the project."""

import math
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from abtool import results
from abtool.errors import UsageError
from abtool.jobs.explain import explain
from abtool.jobs.options import Options
from abtool.jobs.selection import Selection
from abtool.machine import cpu, knobs, priority, topology, turns
from abtool.measure import collect
from abtool.measure.benchmarks import BenchmarkRunner
from abtool.measure.cases import CaseRunner
from abtool.measure.collect import Items
from abtool.measure.items import Item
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
EXPLAINING = 0.2
"""The part of a budget that is kept for it."""


class Quiet(NamedTuple):
    cpus: dict[int, list[int]]
    """For each thread count."""
    knobs: dict[str, str]


class Rig:
    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.plan = Plan(options, progress)
        self._selection = Selection(options, self.plan)
        self._wanted = self._selection.wanted

    def sides(self, commits: Sequence[str | None] = (None, None)) -> list[Variant]:
        """Builds them. `commits` are what their names stood for earlier."""
        plan = self.plan

        def preflight(stand_in: Variant, coming: Collection[str]) -> None:
            with staged(stand_in, plan.shop) as stage:
                lent = {re.split("[=<>]", pin)[0] for pin in self._selection.lent}
                collect.refuse_absent_imports(stage, self._wanted, {*coming, *lent})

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
        options, caps = self.options, self._selection.caps
        # Saved bisections are found by it, so what a run does not use must leave no trace in it.
        keys = msgspec.structs.asdict(self.plan.recipe)
        keys = {k: v for k, v in keys.items() if k not in ("suites", "isa", "explain")}
        recipe = msgspec.defstruct("Recipe", list(keys))(**keys)
        threads = list(options.threads) or [1]
        conditions = [(caps, options.device)] if caps or options.device != "cpu" else []
        return cache.key(
            (
                [(v.folders, v.side.commit, sorted(v.side.env.items())) for v in sides],
                [(w.file.path, w.kind, cache.sha256(w.file.path)) for w in self._wanted],
                (recipe, self.plan.sub, self.plan.shop.runtime.image),
                (list(options.only), threads, options.threshold, options.timeout, *conditions),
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
        spare = [prebuilt.spare_site(PYTEST, variant, plan.shop)] if has_tests else []
        if lent := self._selection.lent:
            spare.append(prebuilt.lent_site(lent, variant, plan.shop, "what the suites borrow"))
        sites = list(filter(None, spare))
        return staged(variant, plan.shop, paths, folders, sites, self.options.device)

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
        options, selection = self.options, self._selection
        with turns.shared(self.progress):
            commands, threads = self.plan.recipe.commands, selection.first_threads
            found = collect.collect(
                self._wanted, commands, workers, options.timeout, threads, options.only
            )
        for file, kind, _ in found.empty:
            # A recipe's pattern may also match helper modules, and files of the other kind.
            named = selection.is_the_users_own
            is_all = not (found.cases or found.benchmarks or options.only)
            if named or file.style == "pytest" or is_all:
                lacking = "test" if file.style == "pytest" else f"@abtool.{kind}"
                raise UsageError(f"{file.path} holds no {lacking}")
        cases, benchmarks = (collect.select(items, options.only) for items in found[:2])
        if not cases and not benchmarks:
            names = ", ".join(item.name for item in [*found.cases, *found.benchmarks][:10])
            raise UsageError(
                f"--only {' '.join(options.only)} matches nothing. Some names: {names}"
                + f". --suite has more: {', '.join(self.plan.recipe.suites)}"
                * bool(self.plan.recipe.suites)
            )
        return selection.under_conditions(Items(cases, benchmarks))

    def begin(self, a: Variant, b: Variant, command: str = "") -> results.Result:
        """A result that has no rows yet."""
        result = results.Result(
            created=results.now(),
            command=command,
            sub=self.plan.sub,
            a=a.side,
            b=b.side,
            runtime=self.plan.shop.runtime.description,
            cpu=cpu.model(),
            threshold=self.options.threshold,
            device=self.options.device,
            isa=list(self._selection.caps),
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
        is_given, start = math.isfinite(budget), time.monotonic()
        if cases:
            self._run_cases(workers, cases, result, budget / 2 if benchmarks else budget)
        budget = budget if is_given else self._selection.budget(items)
        budget = max(budget - (time.monotonic() - start), 0 if is_given else budget / 2)
        deadline = time.monotonic() + budget
        if benchmarks:
            share = 1 - EXPLAINING * bool(self.plan.recipe.explain.library)
            self._time(workers, benchmarks, result, share * budget, is_given)
        explain(self, workers, items, result, deadline - time.monotonic())
        self._keep_sources(cases, result)
        if self.plan.shop.runtime.image:
            result.errors += _unmounted(result)
        ran = any(c.verdict != "skipped" for c in result.cases) or any(
            r.ratio or r.regressed for r in result.benchmarks
        )
        if not ran:
            result.errors.append(
                "Nothing was exercised: no case ran, and no benchmark was timed on both sides."
            )

    def rows(
        self,
        workers: Workers,
        items: Sequence[Item],
        timed: bool,
        like: results.Result,
        budget: float,
    ) -> list[results.Row | None]:
        """Of a comparison on the side. None for what could not be exercised."""
        result = msgspec.structs.replace(
            like, cases=[], benchmarks=[], not_exercised={}, notes=[], errors=[]
        )
        if timed:
            self._time(workers, items, result, budget, self.options.budget is not None)
        else:
            self._run_cases(workers, items, result, budget)
        found = {row.name: row for row in result.rows}
        return [found.get(item.name) for item in items]

    def _run_cases(
        self, workers: Workers, cases: Sequence[Item], result: results.Result, budget: float
    ) -> None:
        with (
            turns.shared(self.progress),
            self.progress.task(f"Running {_count(cases, 'case')}") as advance,
        ):
            limits = Limits(self.options.timeout, time.monotonic() + budget)
            result.cases = CaseRunner(workers, limits, result.errors).run(cases, advance)

    def _keep_sources(self, cases: Sequence[Item], result: results.Result) -> None:
        for item, row in zip(cases, result.cases, strict=True):
            if results.direction(row):
                device = self.options.device
                row.source = results.Source(
                    style=item.file.style,
                    name=item.declared,
                    files=files.with_neighbours(item.file),
                    picks=dict(item.picks),
                    needs=list(item.needs),
                    env=item.env | ({} if device == "cpu" else {"ABTOOL_DEVICE": device}),
                    timeout=self.options.timeout,
                )

    def _time(
        self,
        workers: Workers,
        benchmarks: Sequence[Item],
        result: results.Result,
        budget: float,
        fills_the_budget: bool,
    ) -> None:
        with (
            self.quiet({item.threads or 1 for item in benchmarks}) as quiet,
            self.progress.task(f"Measuring {_count(benchmarks, 'benchmark')}") as advance,
        ):
            limits = Limits(self.options.timeout, time.monotonic() + budget)
            runner = BenchmarkRunner(workers, limits, result, quiet.cpus, fills_the_budget)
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
