"""Fetch source code, decode it, and choose the files that give rows."""
