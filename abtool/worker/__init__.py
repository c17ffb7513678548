"""Runs inside a variant: Python 3.9 and later, standard library only."""
