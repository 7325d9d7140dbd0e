"""All that knows Python. Nothing here knows of sources, workers or stores.

- `syntax/` reads one text, and `project/` says how the files of a folder make up modules.
- `packages/` reads requirements and environments, and fetches wheels.
- `analyzers/` puts each analyzer behind one `Resolver` protocol.
- `resolve/` gives the `span` stream, and `causal/` the `causal` one.
- `inference/` works out types from callers and uses, for the analyzer `auto`.
- `frameworks/` tells it what libraries do for their users' code.
- `reach/` finds what a file's analysis depends on.
- `context/` writes the definitions that a task's row is shown.
"""
