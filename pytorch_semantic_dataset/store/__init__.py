"""The compact store: write, read, verify and export it."""
