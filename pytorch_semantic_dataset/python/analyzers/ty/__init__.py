"""ty, as a language server."""
