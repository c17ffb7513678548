"""The sources of a side that is a git ref: the library at that ref, inside its host, patched."""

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
        repository = within.library if isinstance(within, Checkout) else within
        side.commit = within.resolve(side.name)
        side.subject = repository.subject(side.commit)
        sub, self.whole = "", Snapshot.at(repository, side.commit)
        if isinstance(within, Checkout):
            sub, self.whole = within.sub, within.host.with_submodule(within.sub, self.whole)
        self.host_patches: list[str] = []
        for index, name in enumerate(side.patches):
            try:
                self.whole, changed = patched(
                    self.whole, sub, folder / name if (folder / name).is_file() else name
                )
            except UsageError as refusal:
                raise UsageError(f"cannot patch {side.name}: {refusal}") from None
            if sub:
                side.patches[index] += (
                    f" (in {', '.join(path or 'the host' for path in sorted(changed))})"
                )
                if any(not f"{path}/".startswith(f"{sub}/") for path in changed):
                    self.host_patches.append(name)
        self.library = self.whole.at_path(sub)
