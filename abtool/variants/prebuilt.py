"""`pip:` and `python:` sides."""

import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from urllib.parse import unquote, urlparse

import uv
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abtool import results
from abtool.errors import BuildError, UsageError
from abtool.progress import Progress
from abtool.runtime.local import LocalRuntime
from abtool.variants import cache
from abtool.variants.interpreter import Interpreter
from abtool.variants.variant import Variant
from abtool.variants.workshop import Workshop

# uv does the installing, but users have told pip where their packages are.
_FROM_PIP = {
    "PIP_INDEX_URL": "--index-url",
    "PIP_EXTRA_INDEX_URL": "--extra-index-url",
    "PIP_FIND_LINKS": "--find-links",
}


def from_python(side: results.Side, python: Interpreter) -> Variant:
    side.method = "python"
    return Variant(side, python, Path(python.prefix))


def from_pip(side: results.Side, wanted: list[str], shop: Workshop) -> Variant:
    pins = _with_companions(wanted, shop.python, shop)
    installed = _install(pins, shop.python, f"Installing {side.name}", shop.progress)
    site = installed.folder / "site"
    side.method, side.packages, side.built = "pip", pins, installed.made_now
    return Variant(side, shop.python, site, sites=[str(site)], folders=[site])


def spare_site(requirement: str, variant: Variant, shop: Workshop) -> Path | None:
    """A folder that holds a tool which the variant may lack; None if it is known to have it."""
    search = (
        [] if shop.runtime.image or variant.executable else variant.sites or variant.python.path
    )
    if PathFinder.find_spec(Requirement(requirement).name, search):
        return None
    pins = _with_companions([requirement], variant.python, shop)
    return (
        _install(pins, variant.python, f"Installing {requirement}", shop.progress).folder / "site"
    )


def _with_companions(wanted: list[str], python: Interpreter, shop: Workshop) -> list[str]:
    pins = resolve(wanted, python, shop.progress)
    companions = _companions(pins, shop.recipe.packages)
    return resolve(wanted + companions, python, shop.progress) if companions else pins


def requirements(spec: str, folder: Path) -> list[str]:
    """One requirement, a wheel or project at a path, or several of them separated by spaces."""
    if ("/" in spec or spec.endswith((".whl", ".tar.gz"))) and (folder / spec).exists():
        return [str((folder / spec).resolve())]
    if _parse(spec):
        return [spec]
    words = spec.split()
    if len(words) < 2:
        raise UsageError(f"pip:{spec} is neither a requirement, such as torch==2.2.0, nor a file")
    return [found for word in words for found in requirements(word, folder)]


def names(pins: list[str]) -> set[str]:
    return {canonicalize_name(found.name) for pin in pins if (found := _parse(pin))}


def resolve(wanted: list[str], python: Interpreter, progress: Progress) -> list[str]:
    """Every package that `wanted` brings, pinned. Exact versions are looked up only once."""

    def look_up(_: object = None) -> list[str]:
        options = ["compile", "-", "--no-header", "--no-annotate", *_target(python)]
        try:
            return _uv(options, wanted).splitlines()
        except BuildError as error:
            kind = UsageError if "No solution found" in str(error) else BuildError
            raise kind(f"cannot install {wanted[0]} for Python {python.minor}: {error}") from None

    if not re.fullmatch(r"[^=<>~!@/]+==[^*,]+", wanted[0]) or any("/" in w for w in wanted):
        return look_up()
    inputs = wanted, _target(python), _indexes()
    return cache.entry("facts", inputs, list[str], look_up, progress).facts


def _install(
    pins: list[str], python: Interpreter, title: str, progress: Progress
) -> cache.Entry[None]:
    """Install into the entry's `site`. Done from outside, so a container needs no network."""

    def make(folder: Path) -> None:
        with progress.task(title):
            options = ["install", "-r", "-", "--no-deps", "--target", str(folder / "site")]
            try:
                _uv([*options, *_target(python), *(f"--refresh-package={n}" for n in local)], pins)
            except BuildError as error:
                raise BuildError(f"{title} failed: {error}") from None

    local = {
        found.name: _local_state(found.url)
        for pin in pins
        if (found := _parse(pin)) and found.url and found.url.startswith("file:")
    }
    inputs = pins, local, _target(python), _indexes()
    return cache.entry("packages", inputs, type(None), make, progress)


def _local_state(url: str) -> object:
    path = Path(unquote(urlparse(url).path))
    if path.is_file():
        return cache.sha256(path)
    made_by_builds = re.compile(r"(^|/)(\.[^/]*|build|__pycache__|[^/]*\.egg-info)/")
    files = (
        f
        for f in sorted(path.rglob("*"))
        if f.is_file() and not made_by_builds.search(str(f.relative_to(path)))
    )
    return [(str(file), cache.sha256(file)) for file in files]


def _companions(pins: list[str], packages: Mapping[str, list[str]]) -> list[str]:
    """What the recipe adds for these packages, such as the NumPy that a torch needs."""
    versions = {
        canonicalize_name(found.name): [clause.version for clause in found.specifier]
        for pin in pins
        if (found := _parse(pin))
    }
    added = []
    for text, extra in packages.items():
        condition = Requirement(text)
        pinned = versions.get(canonicalize_name(condition.name))
        if pinned is not None and (
            not condition.specifier or any(condition.specifier.filter(pinned, True))
        ):
            added += extra
    return added


def _parse(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def _target(python: Interpreter) -> list[str]:
    # uv knows no glibc from 2.18 to 2.27, nor 2.29 and 2.30. A wheel for an older one always fits.
    glibc = int(python.glibc.split(".")[1]) if python.glibc else 17
    known = min(glibc, 40) if glibc >= 31 else 28 if glibc >= 28 else 17
    platform = f"{python.machine}-manylinux_2_{known}"
    return [f"--python-version={python.minor}", f"--python-platform={platform}"]


def _indexes() -> object:
    chosen = sorted(
        item
        for item in os.environ.items()
        if re.fullmatch(r"(PIP|UV)_\w*(INDEX|FIND_LINKS)\w*", item[0])
    )
    return cache.key(chosen)  # URLs may hold passwords


def _uv(arguments: list[str], lines: list[str]) -> str:
    for variable, option in _FROM_PIP.items():
        if variable.replace("PIP_", "UV_") not in os.environ:
            arguments = [
                *arguments,
                *(f"{option}={v}" for v in os.environ.get(variable, "").split()),
            ]
    if os.environ.get("PIP_NO_INDEX", "0").lower() not in ("0", "false", "no", ""):
        arguments = [*arguments, "--no-index"]
    done = subprocess.run(
        [
            uv.find_uv_bin(),
            "pip",
            *arguments,
            "--quiet",
            "--color=never",
            f"--python={sys.executable}",
        ],
        input="\n".join(lines),
        capture_output=True,
        text=True,
        errors="replace",
        cwd="/",
        env=LocalRuntime().environment,
    )
    if done.returncode:
        raise BuildError("\n" + textwrap.indent(done.stderr.strip()[-3000:], "    "))
    return done.stdout
