"""Reading and writing the kernel's files on CPUs, named from /sys/devices/system/cpu."""

import os
import shlex
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SUDO_SECONDS = 10.0
RENEWAL_SECONDS = 60.0


def root() -> Path:
    return Path(os.environ.get("ABTOOL_MACHINE_ROOT") or "/").absolute()


def path(name: str) -> Path:
    return root() / "sys/devices/system/cpu" / name


def names(pattern: str) -> list[str]:
    folder = path("")
    return sorted(str(found.relative_to(folder)) for found in folder.glob(pattern))


def read(name: str) -> str:
    """Empty if the file is absent or unreadable, as those of an offline CPU are."""
    try:
        return path(name).read_text().strip()
    except OSError:
        return ""


def cpu_list(name: str) -> set[int]:
    """From a file such as `0-3,8`."""
    spans = (part.split("-") for part in read(name).split(",") if part)
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def command(files: Iterable[str], value: str) -> str:
    """What a user can paste to write the value."""
    paths = shlex.join(str(path(name)) for name in files)
    return f"echo {shlex.quote(value)} | sudo tee {paths}"


class Writer:
    """Writes directly, or else through `sudo -n` until that has refused once.

    Only reading a file back tells whether a write took.
    """

    def __init__(self) -> None:
        self._sudo_refused = False

    def write(self, files: list[str], value: str) -> None:
        guarded = _guarded(files)
        for file in map(path, files):
            if file not in guarded:
                with suppress(OSError):
                    _store(file, value)
        if guarded:
            done = self._tee(guarded, f"{value}\n")
            # tee echoes its input, also when the kernel rejects it.
            self._sudo_refused = not (done and done.stdout)

    def has_right(self, files: list[str]) -> bool:
        guarded = _guarded(files)
        if guarded and not self._sudo_refused:
            # `sudo -l` would also pass a command that needs a password, so append nothing.
            done = self._tee(["-a", *guarded], "")
            self._sudo_refused = not done or done.returncode != 0
        return not (guarded and self._sudo_refused)

    def _tee(
        self, arguments: Iterable[str | Path], text: str
    ) -> subprocess.CompletedProcess[bytes] | None:
        if not self._sudo_refused:
            with suppress(OSError, subprocess.TimeoutExpired):
                return subprocess.run(
                    ["sudo", "-n", "tee", *arguments],
                    input=text.encode(),
                    capture_output=True,
                    timeout=SUDO_SECONDS,
                    # Out of Ctrl-C's reach. A new session would lose the terminal's sudo ticket.
                    process_group=0,
                )
        return None


@contextmanager
def keeping_the_right(files: list[str]) -> Iterator[None]:
    """Sudo forgets a password after some idle minutes, which a measurement can outlast."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(RENEWAL_SECONDS):
            Writer().has_right(files)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _guarded(files: list[str]) -> list[Path]:
    return [file for file in map(path, files) if not os.access(file, os.W_OK)]


def _store(file: Path, value: str) -> None:
    file.write_text(f"{value}\n")
