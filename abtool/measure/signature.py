"""Whether two failures are the same failure."""

import re

from abtool.results import Ending

_PATH = re.compile(r"""[^\s'"(\[]*/[^\s'",)\]]+""")
_NUMBER = re.compile(
    r"[-+]?(0x[0-9a-f]+|\b(?=[a-f]*\d)[0-9a-f]{7,}\b|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\b(nan|inf)\b)",
    re.IGNORECASE,
)


def signature(ended: Ending) -> str:
    """Crashes and hangs are one, as corrupt memory shows as either.

    An exception is its type and the first line of its message, without numbers and paths.
    """
    if ended.outcome in ("crash", "hang"):
        return "crash or hang"
    if ended.outcome == "oom":
        return "oom"
    line = re.sub(r"^([\w.]+:)\s+", r"\1 ", ended.detail).partition("\n")[0][:900]
    if re.match(r"(AssertionError: )?assert ", line):  # pytest's, which is made of the values
        line = re.sub(r"""'[^']*'|"[^"]*"|\.\.\.""", "#", line.removeprefix("AssertionError: "))
    masked = _NUMBER.sub("#", _PATH.sub("#", line))
    return ended.outcome + " " + re.sub(r"[\s\[(]*#[\s#,\])]*", "#", masked)[:150]
