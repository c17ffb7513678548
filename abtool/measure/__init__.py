"""Running cases and benchmarks on two variants."""
