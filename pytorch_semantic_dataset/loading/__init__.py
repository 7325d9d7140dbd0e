"""The `datasets` builders behind `load` and the loading script."""
