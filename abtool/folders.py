"""Where abtool keeps its cache, and where it finds the files that ship with it."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent


def cache_root() -> Path:
    chosen = os.environ.get("ABTOOL_CACHE_DIR") or platformdirs.user_cache_dir("abtool")
    return Path(chosen).expanduser().resolve()


def shipped(name: str) -> Path:
    """`recipes`, `containers` or `templates`: inside a wheel, or beside the package in a clone."""
    packaged = PACKAGE / "shipped"
    return (packaged if packaged.is_dir() else PACKAGE.parent) / name
