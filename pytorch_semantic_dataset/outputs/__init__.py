"""The one safe way to write a command's output. `output.py` states the rule."""
