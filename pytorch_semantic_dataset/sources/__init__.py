"""Fetch source code, decode it, and choose the files that give rows.

`corpus.open_corpus` does all of it, in these steps for each source:

1. `fetch` turns the source into a local folder or archive, with the help of `git` or `wheels`.
2. `reading` gives its Python files, licence notices and metadata, through `folder` or `archive`.
   For a table of rows, `repositories` takes the place of these two steps.
3. `copying` puts the Python files into the cache, where analyzers read them, unless `saved_copies`
   finds them there. `tree` adds their layout.
4. `dependencies` does the same for the wheels that it requires, or `environment` for the installed
   packages that it uses, if that is asked for.
5. `screening` applies the data policy, if there is one.
6. `select` chooses the files that give rows.
"""
