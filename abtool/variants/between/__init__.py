"""What lies between two sides, for a bisection to build: commits, or releases."""
