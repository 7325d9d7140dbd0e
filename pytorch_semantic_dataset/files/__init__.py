"""Files wherever they lie: their `location`, the one safe way to write `outputs`, and reading `records`."""
