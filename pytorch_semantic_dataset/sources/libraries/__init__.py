"""Give a source the packages that it imports, from its `dependencies` or from an `environment`."""
