"""The copies of sources in the cache, which are all that the analyzers see."""
