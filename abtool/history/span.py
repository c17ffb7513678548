"""The commits that one of two has and the other lacks, and what each of them changed."""

import functools
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from abtool import results
from abtool.errors import UsageError
from abtool.history.patches import patched
from abtool.history.repository import Repository
from abtool.history.snapshot import Snapshot
from abtool.history.store import GitError

_GITHUB = re.compile(
    r"(?:\w+://)?(?:[^/@]*@)?(?:www\.|ssh\.)?github\.com(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?"
)
_DIFF = ("diff-tree", "--stdin", "-r", "--no-renames", "--ignore-submodules=none")


class Span:
    def __init__(self, repository: Repository, a: str, b: str) -> None:
        self.repository = repository
        try:
            self._read(a, b)
        except GitError:  # a shallow or partial clone
            problems = repository.fetch_all()
            try:
                self._read(a, b)
            except GitError as error:
                lines = [f"{repository.label} lacks the history between {a} and {b}", str(error)]
                raise GitError("\n    ".join(lines + problems)) from None

    def _read(self, a: str, b: str) -> None:
        git = self.repository.git
        listing = git("rev-list", "--topo-order", "--reverse", "--parents", f"{a}...{b}")
        inside = {first: rest for first, *rest in map(str.split, listing.decode().splitlines())}
        mentioned = (a, b, *(parent for parents in inside.values() for parent in parents))
        self.commits = [*(c for c in dict.fromkeys(mentioned) if c not in inside), *inside]
        """Parents first. They begin with those on the edge, which both ends have."""
        self.index = {commit: node for node, commit in enumerate(self.commits)}
        self.parents = [
            [self.index[parent] for parent in inside[c]] if c in inside else None
            for c in self.commits
        ]
        if len(self.commits) == len(inside):
            raise UsageError(f"{a} and {b} of {self.repository.label} have no common ancestor")
        bases = git("merge-base", "--all", a, b).decode().split()
        self.bases = [self.index[base] for base in bases]
        pairs = [
            f"{c} {parent}".strip() for c, parents in inside.items() for parent in parents or [""]
        ]
        output = git(*_DIFF, "--root", "--always", "--raw", "-z", data=_lines(pairs))
        self.changes: list[list[list[str]]] = [[] for _ in self.commits]
        """For each commit and each of its parents, the paths that differ."""
        words = iter(os.fsdecode(output).split("\0")[:-1])
        paths: list[str] = []
        for word in words:
            if word.startswith(":"):
                paths.append(next(words))
            else:
                self.changes[self.index[word]].append(paths := [])

    def describe(self, node: int) -> results.Commit:
        commit = self.commits[node]
        fields = self.repository.git(
            "log",
            "--no-walk",
            "--no-show-signature",
            "--encoding=UTF-8",
            "--format=%s%x00%an%x00%aI",
            commit,
        )
        subject, author, date = fields.decode(errors="replace").strip().split("\0")
        return results.Commit(
            id=commit,
            subject=subject,
            author=author,
            date=date,
            files=next(iter(self.changes[node]), []),
            link=self._on_github and f"https://github.com/{self._on_github}/commit/{commit}",
        )

    @functools.cached_property
    def _on_github(self) -> str | None:
        urls = list(self.repository.remotes.values())
        with suppress(GitError):  # as written, before any `insteadOf`
            urls += self.repository.ask_clone(
                "config", "--get-regexp", r"^remote\..*\.url$"
            ).split()
        return next((found[1] for url in urls if (found := _GITHUB.fullmatch(url))), None)

    def revert_pair(self, node: int, lineage: Collection[int]) -> tuple[int, int] | None:
        """A commit and its revert, if it is one of them. A change that lands again is neither.

        `lineage` holds its ancestors and descendants.
        """
        alike = sorted({node, *self._alike(node, lineage)})
        forward, backward = self._patch_ids(alike, False), self._patch_ids(alike, True)
        standing: list[int] = []
        for other in alike:
            if other not in forward or forward[other] not in (
                forward.get(node),
                backward.get(node),
            ):
                continue
            if standing and backward.get(standing[-1]) == forward[other]:
                first = standing.pop()
                if node in (first, other) and self._turns(first, other, self._parent(first)):
                    return first, other
            else:
                standing.append(other)
        return None

    def twin(self, node: int, others: Collection[int]) -> int | None:
        """One of the others that makes the same change, as a backport does."""
        ids = self._patch_ids([node, *self._alike(node, others)], False)
        same = (other for other in ids if other != node and ids[other] == ids.get(node))
        return next((o for o in same if self._turns(self._parent(node), o, node)), None)

    def _alike(self, node: int, others: Iterable[int]) -> list[int]:
        ordinary = (other for other in others if len(self.parents[other] or ()) == 1)
        return [o for o in ordinary if o != node and self.changes[o] == self.changes[node]]

    def _parent(self, node: int) -> int:
        return (self.parents[node] or [node])[0]

    def _patch_ids(self, nodes: list[int], backward: bool) -> dict[int, str]:
        if len(nodes) < 2:
            return {}
        git, ids = self.repository.git, {}
        pairs = (f"{self.commits[n]} {self.commits[self._parent(n)]}" for n in nodes)
        options = ["-p", "-U0", "--no-prefix", "--full-index", *["-R"] * backward]
        with suppress(GitError):  # a partial clone may lack the files
            listing = git("patch-id", "--stable", data=git(*_DIFF, *options, data=_lines(pairs)))
            for patch, commit in map(str.split, listing.decode().splitlines()):
                ids[self.index[commit]] = patch
        return ids

    def _turns(self, start: int, change: int, end: int) -> bool:
        """Whether cherry-picking `change` onto one commit gives the files of another."""
        before, after = (Snapshot.at(self.repository, self.commits[n]) for n in (start, end))
        try:
            return patched(before, "", self.commits[change])[0].entries == after.entries
        except UsageError:
            return False


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
