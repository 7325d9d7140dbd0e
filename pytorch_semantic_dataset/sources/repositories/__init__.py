"""Read a table whose rows are files or repositories, and open each repository as a source.

`shapes` tells what the columns mean. `spool` sorts the files by repository, on the disk, since a
repository's rows may lie anywhere in the table. `reading` hands out one `repository` after another,
which any machine can then open.
"""
