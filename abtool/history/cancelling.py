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
    patch: bytes
    """What makes the commits between the two like the others."""


@dataclass
class Cancelling:
    span: Span
    matters: Callable[[str], bool]
    """Of a path. A revert or a backport may differ in the others, such as release notes."""

    def revert_pair(self, node: int, lineage: Iterable[int]) -> Pair | None:
        """A commit and its revert, if it is one of them. A change that lands again is neither."""
        lines = self._lines(node, lineage)

        def undoes(later: int, first: int) -> bool:
            undone = _opposites(lines[first])
            if not undone & lines[later] or undone == lines[later]:
                return bool(undone & lines[later])
            # Otherwise it is more often a rewrite, unless it says so.
            message = self.span.message(later).lower()
            names_it = f"reverts commit {self.span.commits[first][:7]}".encode() in message
            return names_it or (undone < lines[later] and b"revert" in message)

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
            if node in (first, commit):
                # A revert may take back more than the one commit, or less.
                whole = _opposites(lines[first]) <= lines[commit]
                patch = self._patch(first, reverse=True) if whole else self._patch(commit)
                if self._brings_in(commit, patch):
                    return Pair(first, commit, patch)
        return None

    def twin(self, node: int, others: Iterable[int]) -> Pair | None:
        """One of the others that makes the same change, as a backport does, and perhaps more."""
        lines = self._lines(node, others)
        mine = lines.pop(node, None)
        for other in (other for other in lines if mine and mine <= lines[other]):
            patch = self._patch(node)
            if self._brings_in(other, patch):
                return Pair(node, other, patch)
        return None

    def _patch(self, node: int, reverse: bool = False) -> bytes:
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
                found[commit] = each - _opposites(each)
        return found if node in found else {}

    def _brings_in(self, node: int, patch: bytes) -> bool:
        return self._changes(self.span.first_parent(node), patch) and not self._changes(node, patch)

    def _changes(self, node: int, patch: bytes) -> bool:
        """Whether the patch applies to that commit, and is not in it already."""
        snapshot = Snapshot.at(self.span.repository, self.span.commits[node])
        try:
            return patches.apply(snapshot, patch).entries != snapshot.entries
        except GitError:
            return False


def _opposites(lines: Lines) -> Lines:
    signs = {b"+": b"-", b"-": b"+"}
    return Counter({signs[line[:1]] + line[1:]: count for line, count in lines.items()})
