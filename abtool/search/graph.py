"""The commits between two ends, and which end each is like if a given one is the culprit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


class Graph:
    def __init__(
        self, parents: Sequence[Sequence[int] | None], a: int, b: int, bases: Sequence[int]
    ) -> None:
        """Nodes are numbered parents first. One that both ends contain has None for parents.

        `bases` are the merge bases of the ends.
        """
        self.a, self.b, self.size = a, b, len(parents)
        self._parents = parents
        self._rows = np.zeros((self.size, self.size // 8 + 1), np.uint8)
        self.stale = np.ones(self.size, bool)
        """On a branch that forked before the merge base: it lacks changes that both ends have."""
        self.stale[list(bases)] = False
        for node, above in enumerate(parents):
            if above is not None:
                self._rows[node] = np.bitwise_or.reduce(self._rows[list(above)])
                self._rows[node, node >> 3] |= 128 >> (node & 7)
                self.stale[node] = self.stale[list(above)].all()
        self.only_in_a = self.ancestors(a)
        self.candidates = self.only_in_a | self.ancestors(b)

    def ancestors(self, node: int) -> Mask:
        """Among the candidates. A candidate is its own ancestor."""
        return np.unpackbits(self._rows[node], count=self.size).view(bool)

    def descendants(self, candidate: int) -> Mask:
        return np.asarray(self._rows[:, candidate >> 3] & (128 >> (candidate & 7)) > 0)

    def like_b(self, node: int) -> Mask:
        """For each culprit: the node has one that only B has, or lacks one that only A has."""
        return self.ancestors(node) ^ self.only_in_a

    def chances_like_b(self, posterior: Floats) -> Floats:
        """For each node."""
        signed = np.where(self.only_in_a, -posterior, posterior)
        sums = [
            np.unpackbits(self._rows[start : start + 256], axis=1, count=self.size) @ signed
            for start in range(0, self.size, 256)
        ]
        return np.asarray(np.clip(np.concatenate(sums) + posterior[self.only_in_a].sum(), 0, 1))

    def around(self, culprit: int, testable: Mask) -> tuple[list[int], int, int]:
        """The candidates that no test tells from this one, and the nearest nodes like A and B."""
        having, above = self.descendants(culprit), list(self._parents[culprit] or ())
        if above and testable[[culprit, *above]].all():
            group, without, with_it = [culprit], above[0], culprit
        else:
            with_it = int(np.flatnonzero(having & testable)[0])
            others = np.flatnonzero(~having & testable)
            apart = [
                int.from_bytes(row).bit_count() for row in self._rows[others] ^ self._rows[with_it]
            ]
            without = int(others[np.argmin(apart)])
            between = np.flatnonzero(self.ancestors(with_it) & ~self.ancestors(without))
            group = [
                int(node)
                for node in between
                if not ((self.descendants(int(node)) ^ having) & testable).any()
            ]
        return (group, with_it, without) if self.only_in_a[culprit] else (group, without, with_it)
