"""Writing a snapshot's files into a folder."""

import hashlib
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from git import Git

from abtool.history.repository import Repository
from abtool.history.snapshot import EXECUTABLE, SYMLINK, File
from abtool.history.store import GitError


def digest(files: Mapping[str, File]) -> str:
    listing = "".join(f"{f.mode} {f.hash} {path}\0" for path, f in sorted(files.items()))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def write(files: Mapping[str, File], root: Path) -> None:
    """Replace whatever is at these paths. All get one date, now, whatever their commit's is."""
    root.mkdir(parents=True, exist_ok=True)
    now = time.time_ns()
    made = {root}
    readers: dict[Repository, Git] = {}
    with ExitStack() as stack:
        for name, file in files.items():
            if {"..", ".git", ""} & set(name.split("/")):
                raise GitError(f"{file.repository.label} holds the unsafe path {name}")
            path = root / name
            _make_folder(path.parent, made)
            remove(path)
            if file.repository not in readers:
                readers[file.repository] = stack.enter_context(file.repository.reader())
            content = readers[file.repository].stream_object_data(file.hash)[3]
            if file.mode == SYMLINK:
                path.symlink_to(os.fsdecode(content.read()))
            else:
                path.touch(0o777 if file.mode == EXECUTABLE else 0o666)
                with path.open("wb") as target:
                    shutil.copyfileobj(content, target)
            os.utime(path, ns=(now, now), follow_symlinks=False)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        for folder, inner, _ in os.walk(path):  # some builds leave read-only folders
            for name in (".", *inner):
                if not os.path.islink(f"{folder}/{name}"):
                    os.chmod(f"{folder}/{name}", 0o700)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _make_folder(folder: Path, made: set[Path]) -> None:
    if folder not in made:
        _make_folder(folder.parent, made)
        if folder.is_symlink() or not folder.is_dir():
            remove(folder)
            folder.mkdir()
        made.add(folder)
