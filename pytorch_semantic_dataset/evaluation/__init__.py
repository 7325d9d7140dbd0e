"""`evaluate` measures each `contestant` by `scoring`. A `comparison` also counts `invented` members."""
