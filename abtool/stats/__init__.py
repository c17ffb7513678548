"""Numbers in, verdicts out. No I/O."""
