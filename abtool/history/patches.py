"""Applying a patch file or cherry-picking a commit, without a working copy."""

import codecs
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path

from abtool.errors import UsageError
from abtool.history.snapshot import Snapshot, parse_index
from abtool.history.store import GitError


def patched(snapshot: Snapshot, patch: Path | str, sub: str | None = None) -> Snapshot:
    """`patch` is a file or a ref. A file may give its paths from the host, through `sub`."""
    repository = snapshot.repository
    if isinstance(patch, Path):
        diff = _as_git_wrote_it(patch.read_bytes())
    else:
        commit = repository.resolve(patch)
        parent = repository.resolve(f"{commit}^")
        diff = repository.git(
            "diff-tree", "--patch", "--binary", "--full-index", "-M", parent, commit
        )
    strip = 1
    if sub and re.search(
        rb"^(\+\+\+|---) [^/\n]+/" + re.escape(os.fsencode(sub)) + b"/", diff, re.MULTILINE
    ):
        strip += len(sub.split("/"))
    listing = "".join(f"{e.mode} {e.hash}\t{path}\0" for path, e in snapshot.entries.items())
    with tempfile.TemporaryDirectory(prefix="abtool-") as folder:
        index = {"GIT_INDEX_FILE": f"{folder}/index"}
        repository.git("update-index", "-z", "--index-info", env=index, data=os.fsencode(listing))
        try:
            repository.git(
                "apply",
                "--cached",
                "--3way",
                "--whitespace=nowarn",
                f"-p{strip}",
                env=index,
                data=diff,
            )
        except GitError as error:
            cause = "\n    ".join(str(error).splitlines()[-5:])
            raise UsageError(
                f"{patch} does not apply to {repository.label} at "
                f"{snapshot.commit[:10]}:\n    {cause}"
            ) from None
        entries = parse_index(os.fsdecode(repository.git("ls-files", "--stage", "-z", env=index)))
    kept = {p: c for p, c in snapshot._children.items() if entries.get(p) == snapshot.entries[p]}
    return replace(snapshot, entries=entries, unedited=False, _children=kept)


def _as_git_wrote_it(diff: bytes) -> bytes:
    """Undo what an editor or a mail client does to a patch. Git itself ends headers with LF."""
    diff = diff.removeprefix(codecs.BOM_UTF8)
    if re.search(rb"^\+\+\+ .*\r\n", diff, re.MULTILINE):
        diff = diff.replace(b"\r\n", b"\n")
    return diff if diff.endswith(b"\n") else diff + b"\n"
