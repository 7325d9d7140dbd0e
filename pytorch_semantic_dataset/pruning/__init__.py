"""What is behind `semantic-dataset cache`: find what the cache holds, and remove some of it.

`kinds.py` says what this package writes there, `survey.py` finds it, and `prune.py` removes it.
"""
