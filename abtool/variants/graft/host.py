"""A prebuilt host: what it records of itself, and which of its files holds the library."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from abtool.errors import GraftError, UsageError
from abtool.variants import cache, elf
from abtool.variants.graft import entries
from abtool.variants.stage import staged
from abtool.variants.variant import Variant
from abtool.variants.workshop import Workshop


class Facts(msgspec.Struct):
    """What a graft takes from the recipe's `describe` hook."""

    commit: str | None = None
    include: list[str] = []
    cmake_args: list[str] = []


class Binary(NamedTuple):
    path: str
    package: str
    """The folder of the top-level package that it belongs to."""


class Host:
    def __init__(self, variant: Variant, shop: Workshop) -> None:
        self.variant, self._shop = variant, shop
        standard = (f"python{variant.python.minor}", "lib-dynload")
        self._folders = [
            f for f in map(Path, variant.sites or variant.python.path) if f.name not in standard
        ]
        name = shop.recipe.graft.binary
        self._named = self._find_named(name) if name else None
        watched = [*self._folders, *([Path(self._named.path)] if self._named else [])]
        # Changes when a package is installed or removed.
        self._state = [(str(path), path.stat().st_mtime_ns) for path in watched]

    def facts(self) -> Facts:
        def ask(_: Path) -> Facts:
            with staged(self.variant, self._shop) as stage:
                found = stage.ask({"task": "describe"})["facts"]
            try:
                return msgspec.convert(found, Facts)
            except msgspec.ValidationError as error:
                raise UsageError(f"{hooks}: describe() returned the wrong type: {error}") from None

        hooks = self._shop.recipe.hooks
        if not hooks:
            return Facts()
        inputs = self._state, self.variant.python.executable, cache.sha256(Path(hooks))
        return cache.entry("facts", inputs, Facts, ask, self._shop.progress).facts

    def binary(self, library: Path) -> Binary:
        """The file that the recipe names, else the one that links this library."""
        if self._named:
            return self._named
        inputs = self._state, str(library)
        return cache.entry(
            "facts", inputs, Binary, lambda _: self._search(library), self._shop.progress
        ).facts

    def _find_named(self, name: str) -> Binary:
        for folder in self._folders:
            for path in sorted(folder.glob(name)):
                return _binary(path, folder)
        raise GraftError(
            f"{self.variant.side.name} has no {name} to graft into. Check --host, and "
            "graft.binary in the recipe"
        )

    def _search(self, library: Path) -> Binary:
        exported = elf.exports(library)
        holders, stripped = set(), []
        for folder in self._folders:
            for path in filter(elf.is_elf, folder.rglob("*.so*")):
                if entries.is_named(elf.linkage(path).soname or path.name, library):
                    continue  # the host's own copy, for dynamic linking
                functions = elf.functions(path)
                if entries.needed_as(path, library) or any(
                    f.name in exported for f in functions or []
                ):
                    holders.add(_binary(path, folder))
                elif functions is None:
                    stripped.append(path.name)
        dynamic = all(entries.needed_as(Path(holder.path), library) for holder in holders)
        if len(holders) == 1 or (dynamic and len({holder.package for holder in holders}) == 1):
            return min(holders)
        if holders:
            listed = ", ".join(sorted(holder.path for holder in holders))
            raise GraftError(
                f"several files hold the library: {listed}. Only one can be grafted, while "
                "the others keep their own copy. Name it in the recipe's graft.binary"
            )
        blind = f" These have no symbol table: {', '.join(stripped[:5])}." if stripped else ""
        raise GraftError(
            f"no file of {self.variant.side.name} holds the library's functions.{blind} "
            "Use a host that links the library and is not stripped, or --host source"
        )


def _binary(path: Path, folder: Path) -> Binary:
    """A wheel keeps the libraries that package NAME bundles in `NAME.libs`."""
    top = os.path.relpath(path, folder).split(os.sep)[0]
    return Binary(str(path.resolve()), str(folder / top.partition(".")[0]))
