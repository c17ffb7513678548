"""Compiling the shim for one host and one library."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from abtool.variants.workshop import Run

SOURCE = Path(__file__).with_suffix(".c")


def build(
    run: Run,
    folder: Path,
    host: Path,
    library: Path,
    redirects: Mapping[str, int],
    traps: Mapping[str, int],
) -> Path:
    """`redirects` and `traps` give the offset of each entry point in the host."""

    def table(entries: Mapping[str, int]) -> str:
        one_each = {offset: name for name, offset in entries.items()}
        return " ".join(f"X({_literal(name)}, {offset})" for offset, name in one_each.items())

    (folder / "plan.h").write_text(
        f"#define HOST {_literal(host)}\n#define LIBRARY {_literal(library)}\n"
        f"#define REDIRECTS(X) {table(redirects)}\n#define TRAPS(X) {table(traps)}\n"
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
