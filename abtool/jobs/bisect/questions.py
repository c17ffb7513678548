"""A finding as a question for the search."""

import math
import statistics

from abtool import results
from abtool.jobs.saved import Notebook
from abtool.measure.findings import Finding
from abtool.measure.probes import timed_rounds
from abtool.search.failure import RUNS, Failure
from abtool.search.question import Question
from abtool.search.timing import Size, Timing
from abtool.stats.failures import CLEAN_ROUNDS


def question_of(
    finding: Finding, notebook: Notebook, threshold: float, start_seconds: float
) -> Question:
    """It shares its evidence with the notebook, and begins with that of the row."""
    assert finding.between
    (a, b), row = finding.between, finding.row
    # A timing is a ratio to the old end. A failure is the variant's own.
    key = f"{'bench' if finding.is_timed else 'case'} {finding.name}" + f" {a}" * (
        not finding.failure
    )
    rounds = notebook.rounds.setdefault(key, {})
    untestable = notebook.untestable.setdefault(key, {})
    question: Question
    if isinstance(row, results.Benchmark) and not finding.failure:
        rounds.setdefault(b, timed_rounds(row))
        question = Timing(
            rounds=rounds,
            total=Size.of(timed_rounds(row)),
            pair_noise=_pair_noise(row),
            threshold=row.least_change(finding.item.metric or "time", threshold),
        )
    else:
        fixed = finding.direction == "fixed"
        of_a_benchmark = [(1, int(fixed), int(not fixed))] * CLEAN_ROUNDS
        seen = row.rounds if isinstance(row, results.Case) else of_a_benchmark
        rounds.setdefault(a, [(runs, failures) for runs, failures, _ in seen])
        rounds.setdefault(b, [(runs, failures) for runs, _, failures in seen])
        most_runs = 1 if finding.is_timed else RUNS[-1]
        question = Failure(rounds=rounds, fixed=fixed, most_runs=most_runs)
    question.untestable, question.start_seconds = untestable, start_seconds
    if isinstance(row, results.Case):
        question.each_seconds = row.seconds or start_seconds
    elif row.pace:
        question.each_seconds = row.pace.pair_seconds
    return question


def _pair_noise(row: results.Benchmark) -> float:
    """Without the odd pair that lies far out, which the search's long tails allow for."""
    old, new = ([cost for forks in side for cost in forks] for side in row.costs)
    logs = [math.log(y / x) for x, y in zip(old, new, strict=True)]
    middle = statistics.median(logs)
    usual = 1.5 * statistics.median(abs(log - middle) for log in logs)
    return max(usual, statistics.stdev(logs) / 2)
