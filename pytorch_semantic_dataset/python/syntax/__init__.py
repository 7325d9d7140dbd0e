"""Read what Python's syntax says: identifiers, definitions, docstrings and type names."""
