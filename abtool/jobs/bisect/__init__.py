"""Find the commit behind each difference between two sides."""

from abtool.jobs.bisect.job import bisect, bisect_last
from abtool.jobs.options import Options

__all__ = ["Options", "bisect", "bisect_last"]
