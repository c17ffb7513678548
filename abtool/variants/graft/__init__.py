"""Putting a library that was built alone into a prebuilt host."""
