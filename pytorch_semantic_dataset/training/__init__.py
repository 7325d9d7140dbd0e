"""`train`: run a Trainer in a `run_folder`, with `settings`, `windows` and a `starting_point`.

`controls` are the streams that say nothing, for comparisons. `migrate` opens earlier releases' runs.
"""
