"""Compiling the shim for one host and one library."""

import os
import shutil
from pathlib import Path

from abtool.variants.elf import Function
from abtool.variants.graft.entries import Entries
from abtool.variants.workshop import Run

SOURCE = Path(__file__).with_suffix(".c")


def build(run: Run, folder: Path, host: Path, library: Path, points: Entries) -> Path:
    def table(functions: list[Function]) -> str:
        one_each = {function.offset: function for function in functions}.values()
        return " ".join(f"X({_literal(f.name)}, {f.offset}, {f.room})" for f in one_each)

    (folder / "plan.h").write_text(
        f"#define HOST {_literal(host)}\n#define LIBRARY {_literal(library)}\n"
        f"#define REDIRECTS(X) {table(points.redirects)}\n#define TRAPS(X) {table(points.traps)}\n"
    )
    shutil.copyfile(SOURCE, folder / "shim.c")
    # An empty library named after the host's path makes the shim need the host, and links fast.
    (folder / "empty.c").touch()
    run(["cc", "-shared", "-nostdlib", "empty.c", "-o", "host.so", "-Xlinker", f"-soname={host}"])
    link = ["-Wl,-z,initfirst,-z,now,--no-as-needed", "./host.so", "-ldl"]
    run(["cc", "-shared", "-fPIC", "shim.c", "-o", "shim.so", *link])
    return folder / "shim.so"


def _literal(text: str | Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
