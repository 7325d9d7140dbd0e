"""The dataset card (README.md) of a store or an export.

`text` generates it, with the YAML from `metadata` and the shell commands from `commands` and `pins`.
`edits` keeps what people have changed in it, for which `early_formats` gives the oldest cards again.
"""
