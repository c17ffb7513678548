"""Puts the library into the host when the host is imported, and proves that it is there.

A grafted variant's virtual environment holds a copy of this file, which a `.pth` file imports.
So it also runs under `python -I`, and in every child started through `sys.executable`. It must
not import abtool. Whatever goes wrong ends the process and leaves the cause in the fault file.
"""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any, NoReturn

PLAN: dict[str, Any] = {}
FAR_JUMP, NEAR_JUMP = b"\xff\x25\0\0\0\0", b"\xe9"
OPENMP_PREFIXES = ("GOMP_", "omp_", "__kmpc_")
_loaded: dict[str, ctypes.CDLL] = {}


def install(plan: str) -> None:
    if PLAN:
        return
    with open(plan) as file:
        PLAN.update(json.load(file))
    # Before any module brings in the system's, which may be too old for the library.
    _or_fail(lambda: _load_absent(PLAN["cxx_runtime"]))
    sys.meta_path.insert(0, _OnImport())
    atexit.register(refuse_bypass)


def prove() -> str | None:
    """The digest of the library that the host runs; None while the host is not loaded."""
    if not _loaded:
        refuse_bypass()
        return None
    _or_fail(_check)
    return str(PLAN["sha256"])


def refuse_bypass() -> None:
    if not _loaded and _is_loaded(PLAN["host"]):
        _fail(
            f"{PLAN['host']} was loaded without importing {PLAN['module']}, so it ran its own copy "
            f"of the library. Import {PLAN['module']} first, or set graft.module in the recipe"
        )


class _OnImport:
    """Waits for the host's import, so that OpenMP still sees what a script sets before it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == PLAN["module"] and not _loaded:
            refuse_bypass()
            _or_fail(_graft)
            if "ABTOOL_PROOF" in os.environ:  # a command benchmark, whose processes nobody can ask
                with open(os.environ["ABTOOL_PROOF"], "w") as file:
                    file.write(str(prove()))


def _graft() -> None:
    package = PathFinder.find_spec(PLAN["module"].partition(".")[0])
    places = (package and (package.submodule_search_locations or [package.origin or ""])) or []
    if places and PLAN["site"] not in (os.path.realpath(os.path.dirname(p)) for p in places):
        raise RuntimeError(
            f"{PLAN['module']} comes from {next(iter(places))}, which is not the host that was "
            "grafted. Take that folder off sys.path"
        )
    os.putenv("ABTOOL_GRAFT_FAULT", PLAN["fault"])
    if PLAN["openmp"]:
        _loaded["openmp"] = ctypes.CDLL(PLAN["openmp"], os.RTLD_GLOBAL)
    _load_absent(PLAN["needed"])
    # On its own and before the host, so that it binds to itself.
    _loaded["library"] = ctypes.CDLL(PLAN["library"], os.RTLD_LOCAL)
    if PLAN["shim"]:
        ctypes.CDLL(PLAN["shim"], os.RTLD_LOCAL)
    _loaded["host"] = ctypes.CDLL(PLAN["host"], os.RTLD_LOCAL)
    _check()


def _check() -> None:
    """Read back from memory where the host's calls go, and where the library's go."""
    owner = _owners()
    host, library = (_base(_loaded[name]) for name in ("host", "library"))
    for name, (offset, goes_to) in PLAN["entries"].items():
        found = owner((_destination if PLAN["shim"] else _pointer)(host + offset))
        if found != PLAN[goes_to]:
            raise RuntimeError(f"the host's {name} is in {found}, not in {PLAN[goes_to]}")
    openmp = None
    if "openmp" in _loaded:
        openmp = owner(
            ctypes.cast(_loaded["openmp"].omp_get_max_threads, ctypes.c_void_p).value or 0
        )
    for name, (offset, own) in PLAN["bindings"].items():
        found = owner(_pointer(library + offset))
        if found == PLAN["host"] or (own and found != PLAN["library"]):
            raise RuntimeError(
                f"the library's {name} is bound to {found}, which would mix two versions. "
                "Do not preload that file, or link the library with -Bsymbolic"
            )
        if openmp and found and name.startswith(OPENMP_PREFIXES) and found != openmp:
            raise RuntimeError(
                f"the library takes {name} from {found}, but the host's OpenMP runtime is "
                f"{openmp}. "
                "Use a build of the library for the host's runtime"
            )


def _owners() -> Callable[[int], str | None]:
    """A function from an address to the file that is mapped there."""
    ranges = []
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, *_, path = line.rstrip(b"\n").split(None, 5)
            if path.startswith(b"/"):
                low, high = (int(end, 16) for end in span.split(b"-"))
                ranges.append((low, high, os.fsdecode(path)))
    return lambda address: next((path for low, high, path in ranges if low <= address < high), None)


def _destination(entry: int) -> int:
    """Where the code at this address goes first."""
    if ctypes.string_at(entry, 1) == NEAR_JUMP:
        return entry + 5 + ctypes.c_int32.from_address(entry + 1).value
    return _pointer(entry + 6) if ctypes.string_at(entry, 6) == FAR_JUMP else entry


def _pointer(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def _base(library: ctypes.CDLL) -> int:
    return _pointer(library._handle)  # a handle is a `struct link_map *`, which starts with it


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _load_absent(libraries: list[list[str]]) -> None:
    for soname, path in libraries:
        if not _is_loaded(soname):
            ctypes.CDLL(path, os.RTLD_LOCAL)


def _or_fail(step: Callable[[], None]) -> None:
    try:
        step()
    except Exception as error:
        _fail(str(error))


def _fail(cause: str) -> NoReturn:
    try:
        print(f"abtool: the graft failed: {cause}", file=sys.stderr, flush=True)
        with open(PLAN["fault"], "a", errors="replace") as file:
            print(cause, file=file)
    finally:
        os._exit(3)
