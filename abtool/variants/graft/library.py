"""A library to graft, kept in the cache with the libraries that only it needs."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from abtool.errors import GraftError, UsageError
from abtool.progress import Progress
from abtool.variants import cache, elf

# These belong to the process: it can have only one of each.
_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|mvec|resolv))\.so")


class Contents(msgspec.Struct):
    """Paths are relative to the cache entry."""

    name: str
    sha256: str
    needed: list[str]
    """Sonames of the files beside it, each after those that it needs."""
    include: list[str]


@dataclass(frozen=True)
class Library:
    folder: Path
    contents: Contents
    built: bool
    seconds: float = 0.0

    @property
    def path(self) -> Path:
        return self.folder / "lib" / self.contents.name

    @property
    def include(self) -> list[Path]:
        return [self.folder / name for name in self.contents.include]


def check_prebuilt(path: Path) -> None:
    if not path.exists():
        raise UsageError(f"lib:{path}: there is no such file")
    if not elf.is_elf(path.resolve()):
        raise UsageError(f"lib:{path} is not a shared library")
    if (machine := elf.linkage(path).machine) != "x64":
        raise GraftError(f"lib:{path} is built for {machine}, and a graft needs x86-64")


def prebuilt(path: Path, progress: Progress) -> Library:
    """Its headers are looked for in `include`, beside it or beside its folder."""
    path = path.resolve()
    needed = private_needs(path)
    nearby = (folder / "include" for folder in path.parents[:2] if folder != Path("/usr"))
    include = [folder for folder in nearby if folder.is_dir()][:1]
    stamps = [
        (str(h), h.stat().st_mtime_ns)
        for folder in include
        for h in sorted(folder.rglob("*.h"))
        if h.exists()
    ]
    inputs = [cache.sha256(file) for file in (path, *needed.values())], stamps
    kept = cache.entry("libraries", inputs, Contents, lambda to: keep(path, include, to), progress)
    return Library(kept.folder, kept.facts, False)


def keep(path: Path, include: list[Path], folder: Path) -> Contents:
    """Copy a library, what it needs and its C headers into a cache entry."""
    name = Path(elf.linkage(path).soname or path.name).name
    needed = private_needs(path)
    (folder / "lib").mkdir()
    for soname, source in {**needed, name: path}.items():
        shutil.copyfile(source, folder / "lib" / soname)
    return Contents(name, cache.sha256(path), list(needed), keep_headers(include, folder))


def keep_headers(include: list[Path], folder: Path) -> list[str]:
    names = [f"include/{index}" for index in range(len(include))]
    for source, name in zip(include, names, strict=True):
        (folder / name).mkdir(parents=True)
        for header in filter(Path.is_file, source.rglob("*.h")):
            copy = folder / name / header.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(header, copy)
    return names


def private_needs(path: Path, seen: set[str] | None = None) -> dict[str, Path]:
    """What the library needs and finds beside it or on its own search path, by soname."""
    seen = set() if seen is None else seen
    linkage = elf.linkage(path)
    found: dict[str, Path] = {}
    for soname in linkage.needed:
        candidates = (folder / soname for folder in (*linkage.search_path, path.parent))
        file = next(filter(Path.is_file, candidates), None)
        if file and "/" not in soname and soname not in seen and not _GLIBC.match(soname):
            seen.add(soname)
            found |= private_needs(file, seen) | {soname: file}
    return found
