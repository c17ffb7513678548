"""Generate the demo: a C host, a wrapper inside it, and kernels with planted faults inside that."""

import os
import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import git

from abtool.errors import UsageError
from abtool.folders import shipped

WRAPPER = "third_party/wrapper"
OLD_TAG, NEW_TAG = "v1.0", "v1.1"
FIRST_DATE = datetime(2024, 1, 1, 12, tzinfo=UTC)

# Nothing of the user's set-up may reach git: it could fail a commit or change a hash.
ISOLATED = {
    "HOME": os.devnull,
    "XDG_CONFIG_HOME": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_TEMPLATE_DIR": "",
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_DEFAULT_REF_FORMAT": "files",
    "GIT_ALLOW_PROTOCOL": "file",
    "GIT_AUTHOR_NAME": "abtool demo",
    "GIT_AUTHOR_EMAIL": "demo@abtool.invalid",
    "GIT_COMMITTER_NAME": "abtool demo",
    "GIT_COMMITTER_EMAIL": "demo@abtool.invalid",
}


@dataclass(frozen=True)
class Demo:
    root: Path
    """The host's checkout, with the kernels at `a`."""
    sub: str
    """The kernels submodule, relative to `root`."""
    a: str
    b: str
    planted: dict[str, str]
    """For each case or benchmark that differs between the tags, the commit that changed it."""


def generate(folder: Path) -> Demo:
    """Write the checkout to `folder/host`, and its submodules' remotes to `folder/upstream`.

    The hashes are the same wherever and whenever this runs.
    """
    folder = folder.resolve()
    root, upstream = folder / "host", folder / "upstream"
    for path in (root, upstream):
        if path.exists():
            raise UsageError(f"{path} already exists. Generate the demo in an empty folder.")
    sources = shipped("recipes") / "demo"

    kernels = _Repository(upstream / "kernels", sources / "kernels")
    pinned = kernels.commit("Add the kernels")
    kernels.git.tag(OLD_TAG)
    planted = _replay(kernels, sources / "history.toml")
    kernels.git.tag(NEW_TAG)

    # The URLs are relative, because they are committed and so are part of the hashes.
    wrapper = _Repository(upstream / "wrapper", sources / "wrapper")
    wrapped = wrapper.commit("Wrap the kernels", _Submodule("kernels", "../kernels", pinned))
    host = _Repository(root, sources / "host")
    host.commit("Add the host", _Submodule(WRAPPER, "../upstream/wrapper", wrapped))
    host.git.submodule("update", "--init", "--recursive")

    return Demo(root, f"{WRAPPER}/kernels", OLD_TAG, NEW_TAG, planted)


@dataclass(frozen=True)
class _Submodule:
    path: str
    url: str
    commit: str


class _Repository:
    """A new repository that starts with the files of `source`. Its commits are a day apart."""

    def __init__(self, path: Path, source: Path) -> None:
        self.path = path
        self.date = FIRST_DATE
        _copy_contents(source, path)
        self.git = git.Git(path)
        # Inside a git hook, these variables arrive pointing at the user's own repository.
        self.git.update_environment(
            GIT_DIR=str(path / ".git"),
            GIT_WORK_TREE=str(path),
            GIT_INDEX_FILE=str(path / ".git" / "index"),
            **ISOLATED,
        )
        self.git.init()
        self.git.symbolic_ref("HEAD", "refs/heads/main")

    def commit(self, subject: str, submodule: _Submodule | None = None) -> str:
        """Commit every file, and the submodule if there is one. Returns the full hash."""
        if submodule:
            path = submodule.path
            entry = f'[submodule "{path}"]\n\tpath = {path}\n\turl = {submodule.url}\n'
            (self.path / ".gitmodules").write_text(entry)
            (self.path / path).mkdir(parents=True)
            self.git.update_index("--add", "--cacheinfo", f"160000,{submodule.commit},{path}")
        self.git.add("--all")
        date = self.date.isoformat()
        self.git.commit("-m", subject, env={"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date})
        self.date += timedelta(days=1)
        return str(self.git.rev_parse("HEAD"))


def _copy_contents(source: Path, target: Path) -> None:
    """Copy a tree without what an installer may have added to it: bytecode and file modes."""
    for file in source.rglob("*"):
        relative = file.relative_to(source)
        if file.is_file() and "__pycache__" not in relative.parts:
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            (target / relative).write_bytes(file.read_bytes())


def _replay(repository: _Repository, history: Path) -> dict[str, str]:
    """Make the commits that `history` lists. Returns the planted ones, by what they change."""
    planted = {}
    for change in tomllib.loads(history.read_text())["commits"]:
        file = repository.path / change["file"]
        text = file.read_text() if file.exists() else ""
        if "old" in change:
            before, after = text.split(change["old"])
            file.write_text(before + change["new"] + after)
        else:
            file.write_text(text + change["new"])
        commit = repository.commit(change["subject"])
        if "planted" in change:
            planted[change["planted"]] = commit
    return planted
