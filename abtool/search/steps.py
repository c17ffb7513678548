"""Choosing the step that gives the most information for each second."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from abtool.search.graph import Floats, Graph
from abtool.search.question import Belief, Question, Variants, entropy, information

LEAST_BITS = 1e-4
PLAUSIBLE = 0.05
"""Of the likeliest commit's probability."""
WORTH_ASKING = 0.05
"""Of what the question that gains most from a step gains."""


class Step(NamedTuple):
    node: int
    sizes: dict[Question, int]
    """The runs or pairs of the round, for each question that it serves."""
    seconds_left: float


def choose(
    graph: Graph, beliefs: Mapping[Question, Belief], variants: Variants, build_seconds: Floats
) -> Step | None:
    """`build_seconds` are zero for nodes that are built. None when nothing more can be learnt."""
    sizes, gains, seconds, shares, rounds_left = [], [], [], [], []
    for question, belief in beliefs.items():
        size, outcomes = question.outlook(belief.nuisance)
        like_b = graph.chances_like_b(belief.posterior)
        most = max(float(information(outcomes, np.array([0.5]))[0]), LEAST_BITS)
        bits = information(outcomes, like_b)
        plausible = belief.posterior * (belief.posterior > PLAUSIBLE * belief.posterior.max())
        if np.count_nonzero(plausible) > 1:
            # A new variant gets as many rounds as it takes, so it should halve the commits.
            halves = graph.chances_like_b(plausible / plausible.sum())
            halving = most * entropy(np.transpose([halves, 1 - halves]))
            bits = np.where(build_seconds > 0, halving, bits)
        for node, variant in variants.items():
            bits[node] *= bool(variant and question.wants_more(variant))
        gains.append(np.where(bits > LEAST_BITS * most, bits * belief.hope, 0))
        sizes.append(size)
        shares.append(most)
        seconds.append(size * question.each_seconds)
        rounds_left.append(float(entropy(belief.posterior)) / most)
    gain, start = np.array(gains), max(question.start_seconds for question in beliefs)
    asked = gain > WORTH_ASKING * gain.max(axis=0)
    # A build is shared out over the rounds that its variant will need.
    costs = start + np.array(seconds) @ asked + max(shares) * build_seconds
    node = int(((gain * asked).sum(axis=0) / costs).argmax())
    if not asked[:, node].any():
        return None
    left = np.array(rounds_left) @ (
        start + np.array(seconds) + np.array(shares) * build_seconds.max()
    )
    served = zip(beliefs, sizes, asked[:, node], strict=True)
    return Step(node, {question: size for question, size, asks in served if asks}, float(left))
