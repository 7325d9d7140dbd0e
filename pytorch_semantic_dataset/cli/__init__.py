"""Flags in, a library call, text out. Commands import the library late, so `--help` is quick."""
