"""The engine that works on a Ray cluster. Nothing outside this package imports Ray.

`engine` and `analysis` are the driver's side, and `workers` is what runs on the nodes. `opening` has both
sides of opening the sources. Nothing of value lives on a node: copies and results go to the driver's cache
through the `cache_server`, and rows to spill files in the store's staging area.
"""
