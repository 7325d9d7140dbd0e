"""Jedi, inside the worker's own process."""
