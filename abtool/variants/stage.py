"""A variant set up for running: its box, its scratch folders and its environment."""

import hashlib
import json
import os
import shutil
import string
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from abtool.errors import BuildError, GraftError
from abtool.folders import PACKAGE, cache_root
from abtool.history.export import remove
from abtool.runtime.base import Box
from abtool.variants import cache
from abtool.variants.variant import Variant
from abtool.variants.workshop import Workshop


@dataclass(frozen=True)
class Stage:
    variant: Variant
    box: Box
    scratch: Path
    executable: str
    env: Mapping[str, str]
    hooks: str | None

    def worker_command(self, config: Mapping[str, Any]) -> list[str]:
        return [self.executable, "-m", "abtool.worker", json.dumps({"hooks": self.hooks, **config})]

    def raise_graft_fault(self) -> None:
        """Any process of a graft that goes wrong, however deep, leaves its cause in this file."""
        fault = self.scratch / "fault"
        if fault.exists():
            cause = fault.read_text(errors="replace").partition("\n")[0]
            fault.unlink()
            raise GraftError(f"the graft of {self.variant.side.name} failed: {cause}")

    def ask(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Have a fresh interpreter do one of the worker's tasks that run no user code."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            command = self.worker_command({"request": request, "folder": str(folder)})
            self.box.run(command, self.env, folder, folder / "log")
        except BuildError as error:
            cause = (
                json.loads((folder / "answer").read_text())["detail"]
                if (folder / "answer").exists()
                else error
            )
            raise BuildError(f"{self.variant.side.name} does not run: {cause}") from None
        return dict(json.loads((folder / "answer").read_text()))


@contextmanager
def staged(
    variant: Variant, shop: Workshop, readable: Sequence[Path] = (), spare_site: Path | None = None
) -> Iterator[Stage]:
    """`readable` are the folders of the user's files. `spare_site` is searched after all others."""
    worker = _worker_folder(shop)
    bytecode = cache_root() / "bytecode" / cache.key(shop.runtime.image)
    bytecode.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="abtool-")).resolve()
    try:
        (scratch / "tmp").mkdir()
        executable = variant.executable or variant.python.executable
        if variant.sites is not None:
            executable = _make_environment(variant, scratch)
        env = {
            **shop.runtime.environment,
            "ABTOOL_TREE": str(variant.tree),
            "TMPDIR": str(scratch / "tmp"),
        }
        if variant.side.method != "python" and not (variant.side.host or "").startswith("python:"):
            env.pop("PYTHONPATH", None)  # it would put the same package on both sides
        if shop.runtime.image:
            env["HOME"] = env["TMPDIR"]
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        for name, value in shop.recipe.run.env.items():
            expanded = string.Template(str(value)).safe_substitute(env)
            env[name] = _joined(expanded, env.get(name)) if name == "PYTHONPATH" else expanded
        env |= variant.side.env
        env |= {
            "PATH": _joined(os.path.dirname(executable), env.get("PATH")),
            "PYTHONPATH": _joined(worker, env.get("PYTHONPATH")),
            "PYTHONPYCACHEPREFIX": str(bytecode),
            "PYTHONUNBUFFERED": "1",
        }
        if variant.library_path:
            env["LD_LIBRARY_PATH"] = _joined(*variant.library_path, env.get("LD_LIBRARY_PATH"))
        if spare_site:
            env["ABTOOL_SPARE_SITE"] = str(spare_site)
        hooks = shop.recipe.hooks
        mounts = [*variant.folders, worker, *readable, *(Path(p) for p in (hooks, spare_site) if p)]
        with shop.runtime.open([scratch, bytecode], mounts) as box:
            yield Stage(variant, box, scratch, executable, env, hooks)
    finally:
        remove(scratch)
        remove(bytecode / scratch.relative_to("/"))


def _joined(*entries: Path | str | None) -> str:
    return os.pathsep.join(str(entry) for entry in entries if entry)


def _worker_folder(shop: Workshop) -> Path:
    """A folder from which any interpreter can import the worker, and nothing else of ours."""
    files = [PACKAGE / "__init__.py", *sorted(PACKAGE.glob("worker/*.py"))]

    def copy(folder: Path) -> None:
        (folder / "abtool" / "worker").mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, folder / file.relative_to(PACKAGE.parent))

    content = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return cache.entry("workers", content, type(None), copy, shop.progress).folder


def _make_environment(variant: Variant, scratch: Path) -> str:
    """A virtual environment whose `.pth` file sets up the graft and adds the variant's packages.

    Python skips the rest of that file after an error, so without the graft there is no host.
    """
    root, python = scratch / "env", variant.python
    site = root / "lib" / f"python{python.minor}" / "site-packages"
    site.mkdir(parents=True)
    (root / "lib64").symlink_to("lib")
    (root / "bin").mkdir()
    for name in ("python", "python3", f"python{python.minor}"):
        (root / "bin" / name).symlink_to(python.base)
    settings = f"home = {os.path.dirname(python.base)}\ninclude-system-site-packages = false\n"
    (root / "pyvenv.cfg").write_bytes(os.fsencode(settings))
    lines = [f"import site; site.addsitedir({folder!a})" for folder in variant.sites or []]
    if variant.graft:
        plan = root / "graft.json"
        plan.write_text(json.dumps({**variant.graft, "fault": str(scratch / "fault")}))
        shutil.copyfile(PACKAGE / "worker" / "graft.py", site / "_abtool_graft.py")
        lines.insert(0, f"import _abtool_graft; _abtool_graft.install({str(plan)!a})")
    (site / "abtool.pth").write_text("\n".join(lines) + "\n")
    return str(root / "bin" / "python")
