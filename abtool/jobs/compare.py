"""Build both sides, run the cases and the benchmarks, and return the result."""

import math
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from abtool import results
from abtool.errors import UsageError
from abtool.machine import cpu, knobs, priority, topology, turns
from abtool.measure import collect
from abtool.measure.benchmarks import BenchmarkRunner
from abtool.measure.cases import CaseRunner
from abtool.measure.collect import Item, Wanted
from abtool.measure.limits import Limits
from abtool.measure.workers import Workers
from abtool.progress import Progress
from abtool.recipe import files
from abtool.variants import prebuilt
from abtool.variants.plan import Plan
from abtool.variants.request import Sides
from abtool.variants.stage import staged
from abtool.variants.variant import Variant

PYTEST = "pytest==8.4.2"
"""For sides that have none. The last release that runs on Python 3.9."""


@dataclass(frozen=True, kw_only=True)
class Options(Sides):
    cases: Sequence[str] = ()
    benches: Sequence[str] = ()
    only: Sequence[str] = ()
    threshold: float = 0.02
    budget: float | None = None
    timeout: float = 60.0
    threads: Sequence[int] = (1,)
    outputs: Sequence[Path] = ()
    """Files that the caller will write, which are therefore not local edits to the host."""


def compare(
    options: Options, progress: Progress | None = None, command: str = ""
) -> results.Result:
    """Raises `AbtoolError` when it cannot get as far as measuring. `command` is for the report."""
    progress = progress or Progress()
    if max(options.threads) > len(cpu.allowed()):
        raise UsageError(
            f"--threads {max(options.threads)}: only {len(cpu.allowed())} CPUs are available"
        )
    with ExitStack() as stack:
        building = stack.enter_context(ExitStack())
        building.enter_context(turns.shared(progress))
        plan = Plan(options, progress)
        wanted = _wanted(options, plan)
        a, b = _variants(options, plan, wanted)
        result = _begin(options, plan, a, b, command)
        workers = stack.enter_context(_workers((a, b), wanted, plan, options.timeout))
        cases, benchmarks = _items(options, plan, wanted, workers)
        start, budget = time.monotonic(), options.budget or math.inf
        if cases:
            with progress.task(f"Running {_count(cases, 'case')}") as advance:
                limits = Limits(options.timeout, start + (budget / 2 if benchmarks else budget))
                result.cases = CaseRunner(workers, limits, result.errors).run(cases, advance)
        budget -= time.monotonic() - start
        building.close()
        if benchmarks:
            _time(benchmarks, options, budget, workers, result, progress)
    if plan.shop.runtime.image:
        result.errors += _unmounted(result)
    ran = any(c.verdict != "skipped" for c in result.cases) or any(
        r.ratio or r.regressed for r in result.benchmarks
    )
    if not ran:
        result.errors.append(
            "Nothing was exercised: no case ran, and no benchmark was timed on both sides."
        )
    return results.publishable(result)


def _variants(options: Options, plan: Plan, wanted: Sequence[Wanted]) -> list[Variant]:
    def preflight(stand_in: Variant, coming: Collection[str]) -> None:
        with staged(stand_in, plan.shop) as stage:
            collect.refuse_absent_imports(stage, wanted, coming)

    own_files = [
        *(w.file.path for w in wanted),
        *map(Path, (*plan.recipe.cases, *plan.recipe.benches)),
        *options.outputs,
    ]
    return plan.variants(own_files, preflight)


def _begin(options: Options, plan: Plan, a: Variant, b: Variant, command: str) -> results.Result:
    result = results.Result(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        command=command,
        sub=plan.sub,
        a=a.side,
        b=b.side,
        runtime=plan.shop.runtime.description,
        cpu=cpu.model(),
        threshold=options.threshold,
        notes=plan.notes,
    )
    if a.tree == b.tree and a.side.method != "python" and a.side.env == b.side.env:
        result.notes.append("Both sides are the same variant: nothing that goes into them differs.")
    elif a.graft and b.graft and a.graft["sha256"] == b.graft["sha256"] and not a.graft["needed"]:
        result.notes.append("Both sides have the same library, byte for byte.")
    return result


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


@contextmanager
def _workers(
    variants: Sequence[Variant], wanted: Sequence[Wanted], plan: Plan, timeout: float
) -> Iterator[Workers]:
    shop, paths = plan.shop, [w.file.path for w in wanted]
    # A file in the project may read its data from anywhere in it.
    holders = {path.parent for path in (*paths, *map(Path.resolve, paths))}
    folders = sorted(
        {plan.root if f.is_relative_to(plan.root) and plan.in_git else f for f in holders}
    )
    folders += map(Path, shop.recipe.run.mounts)
    has_tests = any(w.file.style == "pytest" for w in wanted)
    spares = [
        prebuilt.spare_site(PYTEST, variant, shop) if has_tests else None for variant in variants
    ]
    limit = shop.recipe.run.memory_mb
    memory = limit << 20 if limit else int(0.9 * psutil.virtual_memory().available)
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:  # containers start side by side
            contexts = [
                staged(variant, shop, paths, folders, spare)
                for variant, spare in zip(variants, spares, strict=True)
            ]
            stages = list(pool.map(stack.enter_context, contexts))
        yield stack.enter_context(closing(Workers(stages, memory, timeout)))


def _items(
    options: Options, plan: Plan, wanted: Sequence[Wanted], workers: Workers
) -> tuple[list[Item], list[Item]]:
    """The cases and the benchmarks to run."""
    threads = options.threads[0] if all(w.kind == "bench" for w in wanted) else None
    found = collect.collect(wanted, plan.recipe.commands, workers, options.timeout, threads)
    for file, kind in found.empty:
        # A recipe's pattern may also match helper modules, and files of the other kind.
        named = options.cases or options.benches
        if named or file.style == "pytest" or not (found.cases or found.benchmarks):
            raise UsageError(
                f"{file.path} holds no {'test' if file.style == 'pytest' else f'@abtool.{kind}'}"
            )
    cases, benchmarks = (collect.select(items, options.only) for items in found[:2])
    if not cases and not benchmarks:
        names = ", ".join(item.name for item in [*found.cases, *found.benchmarks][:10])
        raise UsageError(f"--only {' '.join(options.only)} matches nothing. Some names: {names}")
    return cases, benchmarks


def _time(
    benchmarks: Sequence[Item],
    options: Options,
    budget: float,
    workers: Workers,
    result: results.Result,
    progress: Progress,
) -> None:
    cpus = {count: topology.choose(count) for count in options.threads}
    used = sorted({number for chosen in cpus.values() for number in chosen})
    with (
        turns.alone(progress),
        knobs.stabilised(used, progress) as found,
        priority.raised(),
        progress.task(f"Measuring {_count(benchmarks, 'benchmark')}") as advance,
    ):
        limits = Limits(options.timeout, time.monotonic() + budget)
        runner = BenchmarkRunner(workers, limits, result, cpus)
        runner.run(benchmarks, advance)
        workers.close()
    states = {knob.name: str(knob.state) for knob in found}
    result.machine = results.Machine(
        cpus=used, pinned=runner.pinned, priority_raised=runner.priority_raised, knobs=states
    )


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
