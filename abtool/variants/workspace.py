"""A build tree that is kept from one ref to the next."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from abtool.errors import BuildError
from abtool.folders import cache_root
from abtool.history import export
from abtool.history.snapshot import File
from abtool.progress import Progress
from abtool.variants import cache

T = TypeVar("T")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
_Written = dict[bytes, tuple[str, str, int, int]]


def build_in(
    inputs: object,
    files: Mapping[str, File],
    build: Callable[[Path], T],
    progress: Progress,
    configures: Callable[[str], bool] = lambda name: False,
) -> T:
    """Bring the tree for these inputs to `files`, and call `build` on it.

    Between builds the tree is parked under another name. So a path to it that a build baked into
    a binary leads nowhere, rather than to the files of whichever ref was built last. And a tree
    found unparked was interrupted, and may hold half-written objects: it is dropped. So is
    one in which a file that `configures` the build changes, since it may leave generated files.
    """
    home = cache_root() / "workspaces" / cache.key(inputs)
    live, parked, record = home / "live", home / "parked", home / "written"
    with cache.locked(home, progress):
        export.remove(live)
        written: _Written = {}
        with suppress(OSError, msgspec.DecodeError):
            last = msgspec.msgpack.decode(record.read_bytes(), type=_Written)
            if not _needs_clean_tree(parked, last, files, configures):
                parked.rename(live)
                written = last
        export.remove(parked)
        while True:
            record_now = _update(live, files, written)
            record.write_bytes(msgspec.msgpack.encode(record_now))
            try:
                made = build(live)
            except BuildError:
                if not written:
                    live.rename(parked)
                    raise
                progress.say("The incremental build failed, so trying from a clean tree.")
                export.remove(live)
                written = {}
            else:
                live.rename(parked)
                return made


def _needs_clean_tree(
    root: Path, written: _Written, files: Mapping[str, File], configures: Callable[[str], bool]
) -> bool:
    before = {os.fsdecode(name): state[1] for name, state in written.items()}
    now = {name: file.hash for name, file in files.items()}
    if any(configures(name) for name, _ in before.items() ^ now.items()):
        return True
    # No build system sees that a new header hides another of its name.
    headers = {
        os.path.basename(name) for name in now.keys() - before.keys() if name.endswith(HEADERS)
    }
    return bool(headers) and any(not headers.isdisjoint(names) for _, _, names in os.walk(root))


def _update(root: Path, files: Mapping[str, File], written: _Written) -> _Written:
    """Rewrite the files that differ or that the last build edited, and delete those that went."""

    def state(name: str) -> tuple[str, str, int, int] | None:
        try:
            status = os.lstat(root / name)
        except OSError:
            return None
        return files[name].mode, files[name].hash, status.st_size, status.st_mtime_ns

    for gone in (root / name for name in map(os.fsdecode, written) if name not in files):
        export.remove(gone)
        with suppress(OSError):
            os.removedirs(gone.parent)
    changed = {
        name: file
        for name, file in files.items()
        if written.get(os.fsencode(name), ()) != state(name)
    }
    export.write(changed, root)
    return {os.fsencode(name): found for name in files if (found := state(name))}
