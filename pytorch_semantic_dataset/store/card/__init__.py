"""The dataset card (README.md) of a store or an export.

`document` reads and writes a card's YAML and Markdown. `text` generates a card, with the shell commands
from `commands`, and `edits` keeps what people have changed in it.
"""
