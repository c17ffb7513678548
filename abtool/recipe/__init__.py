"""Recipes, and the case and benchmark files that they name."""
