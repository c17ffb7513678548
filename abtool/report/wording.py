"""The words and figures that every kind of report shares."""

import re

from abtool.results import (
    Benchmark,
    Case,
    CaseSide,
    Culprit,
    Ending,
    Exit,
    Machine,
    Result,
    Side,
    Suite,
)

CASE_ORDER = ("regressed", "fixed", "flaky", "failing", "skipped", "passing")
BENCHMARK_ORDER = ("failed", "slower", "faster", "undecided", "same")
HEADLINES = {
    Exit.OK: "No regression",
    Exit.REGRESSED: "Regressed",
    Exit.UNFINISHED: "Could not finish",
}
_KNOB_STATES = {
    "set": "fixed for the run",
    "already": "already fixed",
    "absent": "knob absent",
    "refused": "knob refused",
}


def printable(text: str) -> str:
    """Without colour codes and control characters, but for tabs and line ends."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def counts(result: Result) -> str:
    """Every verdict that occurs, with how often."""
    cases = [case.verdict for case in result.cases]
    benchmarks = [row.verdict for row in result.benchmarks] + ["skipped"] * len(
        result.not_exercised
    )
    parts = [
        f"{title}: " + ", ".join(f"{verdicts.count(v)} {v}" for v in order if v in verdicts) + "."
        for title, verdicts, order in (
            ("Cases", list[str](cases), CASE_ORDER),
            ("Benchmarks", benchmarks, (*BENCHMARK_ORDER, "skipped")),
        )
        if verdicts
    ]
    return " ".join(parts)


def caveats(result: Result) -> str:
    """For the verdict line: what kept the machine from being stable."""
    if not result.machine:
        return ""
    turbo = {"refused": " Turbo stayed on.", "absent": " Turbo could not be controlled."}
    unpinned = "" if result.machine.pinned else " The pinning did not hold."
    return turbo.get(result.machine.knobs.get("turbo", ""), "") + unpinned


def stabilisation(machine: Machine) -> str:
    facts = [
        f"{'pinned to' if machine.pinned else 'meant for'} CPU {', '.join(map(str, machine.cpus))}",
        f"priority {'raised' if machine.priority_raised else 'as given'}",
        *(f"{name} {_KNOB_STATES.get(state, state)}" for name, state in machine.knobs.items()),
    ]
    return "; ".join(facts)


def suites(result: Result) -> list[Suite]:
    """The mean of one benchmark would only repeat its row."""
    return [suite for suite in result.suites if suite.benchmarks > 1]


def notes(result: Result) -> list[str]:
    """Those of the whole run, and those of the cases that ran."""
    ran = [case for case in result.cases if case.verdict != "skipped"]
    return result.notes + [f"{case.name}: {case.note}" for case in ran if case.note]


def sorted_cases(result: Result) -> list[Case]:
    return sorted(result.cases, key=lambda case: CASE_ORDER.index(case.verdict))


def sorted_benchmarks(result: Result) -> list[Benchmark]:
    def rank(row: Benchmark) -> tuple[int, float]:
        ratio = row.ratio or 1
        return BENCHMARK_ORDER.index(row.verdict), 0 if row.verdict == "same" else -max(
            ratio, 1 / ratio
        )

    return sorted(result.benchmarks, key=rank)


def outcome(ended: Ending) -> str:
    text = f"{ended.outcome} ({ended.signal})" if ended.signal else ended.outcome
    if isinstance(ended, CaseSide) and 0 < ended.failures < ended.runs:
        return f"{text} in {ended.failures} of {ended.runs} runs"
    return text


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    rounded = float(f"{seconds:.3g}")
    scale, unit = next(
        ((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if rounded >= s), (1e-9, "ns")
    )
    return f"{_three_figures(seconds / scale)} {unit}"


def speed_up(row: Benchmark | Suite | Culprit) -> str:
    return "" if row.ratio is None else f"{_factor(1 / row.ratio)}x"


def speed_up_interval(row: Benchmark | Suite | Culprit) -> str:
    if row.interval is None:
        return ""
    low, high = row.interval
    return "too wide to tell" if high / low > 1e6 else f"{_factor(1 / high)} to {_factor(1 / low)}"


def times(row: Benchmark) -> list[str]:
    """The cells for A and B."""
    return [
        outcome(side.failure) if side.failure else duration(side.seconds) for side in (row.a, row.b)
    ]


def abi_unchecked(result: Result) -> bool:
    return any(side.library and "unchecked" in side.library.abi for side in (result.a, result.b))


def what_ran(result: Result) -> list[tuple[str, list[str]]]:
    """Facts with a title, and a value for each side. Those that neither side has are left out."""
    a, b = _facts(result.a), _facts(result.b)
    return [(title, [a[title], b[title]]) for title in a if a[title] or b[title]]


def _facts(side: Side) -> dict[str, str]:
    library = side.library
    trapped = f", {len(library.trapped)} trapped" if library and library.trapped else ""
    return {
        "Side": side.name,
        "Commit": side.commit or "",
        "Subject": side.subject or "",
        "Patches": ", ".join(side.patches),
        "Environment": " ".join(f"{name}={value}" for name, value in side.env.items()),
        "Method": f"graft into {side.host}" if side.host else side.method,
        "Library loaded": f"{library.name}, sha256 {library.sha256[:16]}" if library else "",
        "Entry points": f"{library.entry_points} redirected{trapped}" if library else "",
        "ABI": library.abi if library else "",
        "It reports": side.reports or "",
        "Python": side.python,
    }


def _factor(value: float) -> str:
    return f"{value:.3f}" if 0.1 <= value < 10 else _three_figures(value)


def _three_figures(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
