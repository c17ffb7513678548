"""The sources of a side that is a git ref: the library at that ref, patched, and its host."""

from contextlib import suppress
from pathlib import Path

from abtool import results
from abtool.errors import UsageError
from abtool.history.patches import patched
from abtool.history.repository import Repository
from abtool.history.snapshot import Snapshot
from abtool.variants.checkout import Checkout


class Ref:
    def __init__(self, side: results.Side, within: Checkout | Repository, folder: Path) -> None:
        """`within` is the checkout whose submodule has the ref, or the repository that has."""
        self.side = side
        self._checkout = within if isinstance(within, Checkout) else None
        repository = within.library if isinstance(within, Checkout) else within
        side.commit = within.resolve(side.name)
        side.subject = repository.subject(side.commit)
        self.library = Snapshot.at(repository, side.commit)
        self._host = self._checkout.host if self._checkout else None
        self.host_patches: list[str] = []
        for name in side.patches:
            self._apply(name, folder / name if (folder / name).is_file() else name)

    def whole(self) -> Snapshot:
        """The project as it is built from source."""
        if self._checkout and self._host:
            return self._host.with_submodule(self._checkout.sub, self.library)
        return self.library

    def _apply(self, name: str, patch: Path | str) -> None:
        """Into the library if it fits there, else into the host."""
        try:
            self.library = patched(
                self.library, patch, self._checkout.sub if self._checkout else None
            )
        except UsageError as refusal:
            with suppress(UsageError):
                if self._host:
                    self._host = patched(self._host, patch)
                    self.host_patches.append(name)
                    return
            cause = "" if isinstance(patch, Path) else f"there is no file {name}, and "
            raise UsageError(f"cannot patch {self.side.name}: {cause}{refusal}") from None
