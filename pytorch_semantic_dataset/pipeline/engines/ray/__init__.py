"""The engine that works on a Ray cluster. Nothing outside this package imports Ray.

`engine` is the driver's side, and `workers` is what runs on the nodes. Nothing of value lives on a
node: results go to the driver's cache through the `cache_server`, and to spill files in the store's
staging area.
"""
