"""A `concurrent.futures.Executor` whose jobs are ops."""
