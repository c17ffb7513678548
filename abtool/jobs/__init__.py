"""Whole jobs, as the commands run them and as Python programs can."""
