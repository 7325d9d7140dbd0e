"""The compact store: its format, how it is written, and how it is read.

`schemas` and `manifest` are today's format, and `migrate` brings earlier ones up to it. `writer`,
`interner` and `vectors` fill a staging area, which `transaction` commits together with the `card`.
`reader` opens a store, and `replay` turns its tables back into analysed files. Nothing here knows which
engine did the work.
"""
