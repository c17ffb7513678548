"""What `abtool doctor` times against itself."""

import random
import zlib

import abtool


@abtool.bench
def noise():
    """Arithmetic, branches and 300 kB of tables, in native code."""
    text = bytes(random.Random(0).choices(b"abcdefgh", k=4000))
    return lambda: zlib.compress(text)
