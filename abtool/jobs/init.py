"""Writing a starting recipe that fits the project."""

from pathlib import Path

import jinja2

from abtool.errors import UsageError
from abtool.folders import shipped
from abtool.recipe import load

EXAMPLE = "abtool_checks.py"
COMMANDS = {
    "CMakeLists.txt": "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build",
    "meson.build": "meson setup --buildtype release build && meson compile -C build",
    "configure": "./configure && make",
    "Cargo.toml": "cargo build --release",
}


def init(folder: Path) -> list[Path]:
    """Returns the files written. None is ever overwritten."""
    recipe, example = folder / load.FILE_NAME, folder / EXAMPLE
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    if recipe.exists():
        raise UsageError(f"{recipe} already exists")
    known = load.recognise_project(folder)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("templates")),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    values = {
        "extends": known and known.parent.name,
        "command": next(
            (c for marker, c in COMMANDS.items() if (folder / marker).exists()), "make"
        ),
        "example": EXAMPLE,
    }
    paths = [recipe] if known or example.exists() else [recipe, example]
    for path in paths:
        path.write_text(templates.get_template(f"{path.name}.j2").render(values))
    return paths
