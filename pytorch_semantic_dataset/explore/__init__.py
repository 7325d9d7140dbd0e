"""Look at a store: figures, search, and the view that an editor gives."""
