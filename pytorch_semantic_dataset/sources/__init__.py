"""Fetch source code, decode it, and choose the files that give rows.

`corpus.open_corpus` does all of it, in these steps for each source. `opener` takes the first five, on
whichever machine the engine chooses.

1. `fetch` turns the source into a local folder or archive.
2. `read/` gives its Python files, licence notices and metadata. For a table of rows, `repositories/`
   takes the place of these two steps.
3. `copies/` puts the Python files into the cache, where analyzers read them. `tree` adds their layout.
4. `libraries/` does the same for the packages that it uses. By default they are those of the
   environment that `own_environment` finds.
5. `screening` applies the data policy.
6. `select` chooses the files that give rows.
"""
