"""A side that is ready to run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from abtool import results
from abtool.variants.interpreter import Interpreter


@dataclass(frozen=True)
class Variant:
    side: results.Side
    python: Interpreter
    tree: Path
    """What cases find in ABTOOL_TREE."""
    sites: list[str] | None = None
    """When set, it runs in a virtual environment of its own that holds just these folders."""
    executable: str | None = None
    """An interpreter that the build made, to use instead of `python`."""
    library_path: list[Path] = field(default_factory=list)
    graft: dict[str, Any] | None = None
    """The plan that `abtool.worker.graft` follows."""
    folders: list[Path] = field(default_factory=list)
    """The cache entries that it consists of."""
    checkout: Path | None = None
    """The working copy that `tree` is a built version of."""
    keeps_pythonpath: bool = False
    """The user's PYTHONPATH is part of how its interpreter is set up."""
