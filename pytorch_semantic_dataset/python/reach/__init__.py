"""Find all that the analysis of a file can read, and digest that for the keys of the cache."""
