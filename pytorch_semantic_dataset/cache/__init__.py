"""The cache folder: its tables, its scratch folders, and the locks that keep them from being pruned."""
