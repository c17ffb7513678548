"""The folder that all runs on this machine share, whoever starts them.

Anyone may write there, so no link is followed and no pipe is waited for.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abtool.machine import sysfs

_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def folder() -> Path:
    """Not under /run/lock, where some distributions let only root write."""
    return sysfs.root() / "tmp/abtool-machine"


def open_lock(name: str) -> int:
    with _opened_folder() as parent:
        try:
            return _create(name, parent)
        except FileExistsError:
            # Without O_CREAT, which fs.protected_regular refuses on the file of another user.
            return os.open(name, _READ, dir_fd=parent)


def read(name: str) -> bytes:
    with _opened_folder() as parent, open(os.open(name, _READ, dir_fd=parent), "rb") as file:
        return file.read(1 << 20) or b""


def replace(name: str, content: bytes) -> None:
    draft = f"{name}.{os.urandom(8).hex()}"
    with _opened_folder() as parent:
        try:
            with open(_create(draft, parent), "wb") as file:
                file.write(content)
            os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            remove(draft)


def remove(name: str) -> None:
    with suppress(OSError), _opened_folder() as parent:
        os.unlink(name, dir_fd=parent)


def _create(name: str, parent: int) -> int:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
    os.fchmod(descriptor, 0o644)  # whatever the umask
    return descriptor


@contextmanager
def _opened_folder() -> Iterator[int]:
    with suppress(FileExistsError):
        folder().mkdir(parents=True)
        folder().chmod(0o777)  # not sticky: one user's run clears up after another's
    descriptor = os.open(folder(), _READ | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
