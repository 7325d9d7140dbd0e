"""The cache folder, which several builds can share.

Whoever computes something declares how it is kept, at the top of its own module: a `Table` for values,
in a `Kind`, which is one folder of the cache. There is no other list. `survey` finds the declarations
for `semantic-dataset cache`, and `prune` removes what no running process has marked in `locks`.
"""
