"""Run the analysis of a source's files, in worker processes and through the cache.

The unit of work is a *task* on one file. `runner` takes a task's result from `results`, or has `pool`
send the task to a `worker` process, which holds a resolver. `inference_rounds` runs the tasks that
come first under `auto`. What the tasks do is in `python/`.
"""
