"""Whether a change to a file can reach a variant. Only a guide: a culprit is always confirmed."""

import os
import re
from collections.abc import Sequence

from abtool.history.snapshot import Snapshot
from abtool.variants import reads
from abtool.variants.variant import Variant

_DOCUMENT = re.compile(
    r"(^|/)(docs?/|\.git|(readme|changelog|changes|news|notes|licen[cs]e)(\.txt)?$)|\.(md|rst|adoc|png|svg)$",
    re.IGNORECASE,
)
_NOT_FOR_RUNNING = re.compile(r"(^|/)tests?/|\.(c|cc|cpp|cxx|cu|cuh|cl|h|hh|hpp|hxx|f|f90|rs)$")


class Relevance:
    def __init__(
        self, ends: Sequence[Variant], snapshots: Sequence[Snapshot], path: str, library: str
    ) -> None:
        """`snapshots` are the ends' of the repository at `path`. A graft builds only `library`."""
        self._prefix = os.path.relpath(path or ".", (ends[0].graft and library) or ".")
        self._trees = [end.tree for end in ends if not end.graft]
        self._at_an_end = {name for snapshot in snapshots for name in snapshot.entries}
        listed = [end.reads and reads.load(end.reads) for end in ends]
        read = {name for names in listed for name in names or ()}
        self._submodules = {name for snapshot in snapshots for name in snapshot.submodules}
        unread = (self._in_build(name) not in read for name in self._at_an_end - self._submodules)
        # A build that reads everything, to copy it perhaps, shows nothing.
        self._read = read if all(listed) and any(unread) else None

    def matters(self, name: str) -> bool:
        if name in self._submodules:
            return True
        if self._read is None or name not in self._at_an_end:
            return not _DOCUMENT.search(name)
        path = self._in_build(name)
        for_running = not (_DOCUMENT.search(name) or _NOT_FOR_RUNNING.search(name))
        is_kept = any(os.path.lexists(tree / path) for tree in self._trees)
        return path in self._read or (for_running and is_kept)

    def _in_build(self, name: str) -> str:
        return os.path.normpath(f"{self._prefix}/{name}")
