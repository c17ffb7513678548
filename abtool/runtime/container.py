"""Commands in a long-lived container, through the Docker SDK."""

import fcntl
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.models.images import Image
from docker.types import DeviceRequest, Mount

from abtool.runtime.base import Box, Poll, Runtime
from abtool.runtime.engine import build_network, engine_errors

LABEL = "abtool"
GPU_NODES = Path("/dev/dri")


class ContainerRuntime(Runtime):
    def __init__(self, client: docker.DockerClient, image: Image, name: str) -> None:
        self._client = client
        self.image = str(image.id)
        self.description = f"in a container of {name} ({image.short_id})"
        with engine_errors("read the engine's settings"):
            rootless = any(
                "rootless" in option for option in client.info()["SecurityOptions"] or []
            )
        # A rootless engine maps the container's root to the user.
        self._user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        self.environment = {
            "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            **dict(entry.split("=", 1) for entry in image.attrs["Config"].get("Env") or []),
            "HOME": "/tmp",
            "USER": "abtool",
        }

    @contextmanager
    def open(
        self,
        writable: Sequence[Path],
        readable: Sequence[Path] = (),
        network: bool = False,
        device: str = "cpu",
    ) -> Iterator[Box]:
        name = f"abtool-{uuid.uuid4().hex[:12]}"
        # The container's main process waits for this lock, so it ends when abtool does, even by
        # kill -9, and the engine then removes it.
        with tempfile.NamedTemporaryFile(prefix="abtool-", suffix=".lock") as lifeline:
            fcntl.flock(lifeline, fcntl.LOCK_EX)
            os.chmod(lifeline.name, 0o644)
            folders = dict.fromkeys([*readable, Path(lifeline.name)], True) | dict.fromkeys(
                writable, False
            )
            try:
                with engine_errors(
                    "start a container" + f" with a {device} device" * (device != "cpu")
                ):
                    self._client.containers.run(
                        str(self.image),
                        entrypoint=["flock", "-s", lifeline.name, "true"],
                        name=name,
                        labels=[LABEL],
                        mounts=[
                            *(Mount(str(f), str(f), "bind", ro) for f, ro in folders.items()),
                            *_covers(readable),
                        ],
                        network_mode=build_network(self._client) if network else "none",
                        user=self._user,
                        shm_size="2g",
                        init=True,
                        auto_remove=True,
                        detach=True,
                        **_access(device),
                    )
                yield _Container(self._client.api, name)
            finally:
                self._remove(name)

    def _remove(self, name: str) -> None:
        with suppress(NotFound, OSError):
            try:
                self._client.api.remove_container(name, force=True)
            except APIError:  # the engine's own removal got there first
                self._client.api.wait(name, timeout=30, condition="removed")


def _access(device: str) -> dict[str, Any]:
    if device == "cuda":
        return {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}
    nodes = [n for n in sorted(GPU_NODES.glob("*")) if n.is_char_device() and device != "cpu"]
    groups = {str(node.stat().st_gid) for node in nodes}
    return {"devices": [f"{node}:{node}:rw" for node in nodes], "group_add": sorted(groups)}


def _covers(readable: Sequence[Path]) -> list[Mount]:
    """Empty folders over the checkouts' `.git`, where CI systems keep a token."""
    found = {folder / ".git" for folder in readable}
    return [Mount(str(path), None, "tmpfs", read_only=True) for path in found if path.is_dir()]


class _Container(Box):
    def __init__(self, api: docker.APIClient, name: str) -> None:
        self._api, self._name = api, name

    def _start(self, argv: list[str], env: Mapping[str, str], cwd: Path) -> Poll:
        with engine_errors("start a command in the container"):
            made = self._api.exec_create(self._name, argv, environment=dict(env), workdir=str(cwd))
            self._api.exec_start(made["Id"], detach=True)

        def poll() -> int | None:
            with engine_errors("follow a command in the container"):
                state = self._api.exec_inspect(made["Id"])
            return None if state["Running"] else state["ExitCode"]

        return poll
