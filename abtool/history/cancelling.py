"""Commits whose change makes no difference between the ends: it was reverted, or both have it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from abtool.history import patches
from abtool.history.snapshot import Snapshot
from abtool.history.span import Span
from abtool.history.store import GitError

Lines = Counter[bytes]


class Pair(NamedTuple):
    change: int
    other: int
    """Which reverts it, or makes it too."""


@dataclass
class Cancelling:
    span: Span
    matters: Callable[[str], bool]
    """Of a path. A revert or a backport may differ in the others, such as release notes."""

    def revert_pair(self, node: int, lineage: Iterable[int]) -> Pair | None:
        """A commit and its revert, if it is one of them. A change that lands again is neither."""
        lines = self._lines(node, lineage)

        def undoes(later: int, first: int) -> bool:
            undone = Counter({_opposite(line): count for line, count in lines[first].items()})
            # Removing a commit's lines among others is more often a rewrite, unless it says so.
            return bool(undone) and (
                undone == lines[later]
                or (undone < lines[later] and b"revert" in self.span.message(later).lower())
            )

        standing: list[int] = []
        for commit in sorted(lines):
            if commit != node and not (
                undoes(commit, node) or undoes(node, commit) or lines[commit] == lines[node]
            ):
                continue
            first = next(
                (earlier for earlier in reversed(standing) if undoes(commit, earlier)), None
            )
            if first is None:
                standing.append(commit)
                continue
            standing.remove(first)
            if node in (first, commit) and self._toggles(first, self._parent(commit), commit):
                return Pair(first, commit)
        return None

    def twin(self, node: int, others: Iterable[int]) -> Pair | None:
        """One of the others that makes the same change, as a backport does, and perhaps more."""
        lines = self._lines(node, others)
        mine = lines.pop(node, None)
        alike = (other for other in lines if mine and mine <= lines[other])
        return next((Pair(node, o) for o in alike if self._toggles(node, o, self._parent(o))), None)

    def patch(self, node: int, reverse: bool) -> bytes:
        files = self.span.diffs([node], "--binary", *["-R"] * reverse)[node]
        return b"".join(text for path, text in files if self.matters(path))

    def _lines(self, node: int, others: Iterable[int]) -> dict[int, Lines]:
        """What it and those that touch the same files add and remove. Moved lines do not count."""
        span, found = self.span, {}
        paths = set(filter(self.matters, span.changes[node][0]))
        near = [o for o in others if len(span.changes[o]) == 1 and paths & set(span.changes[o][0])]
        with suppress(GitError):  # a partial clone may lack the files
            for commit, files in span.diffs(sorted({node, *near}), "-U0").items():
                hunks = (text.partition(b"\n@@")[2] for path, text in files if self.matters(path))
                listed = re.findall(rb"^([-+])[ \t]*(.*)", b"\n".join(hunks), re.MULTILINE)
                each = Counter(sign + line for sign, line in listed)
                found[commit] = each - Counter({_opposite(line): n for line, n in each.items()})
        return found if node in found else {}

    def _toggles(self, change: int, having: int, lacking: int) -> bool:
        """Whether the change can be taken out of the one commit, and put into the other."""
        for node, reverse in ((having, True), (lacking, False)):
            snapshot = Snapshot.at(self.span.repository, self.span.commits[node])
            try:
                if patches.apply(snapshot, self.patch(change, reverse)).entries == snapshot.entries:
                    return False
            except GitError:
                return False
        return True

    def _parent(self, node: int) -> int:
        return (self.span.parents[node] or [node])[0]


def _opposite(line: bytes) -> bytes:
    return (b"-" if line.startswith(b"+") else b"+") + line[1:]
