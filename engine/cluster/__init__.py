"""Runs tasks on a Dask cluster. An engine imports this package only if it is given a cluster.

The *driver* is the process that has the engine. A *tile* is a view of one of the driver's arrays
whose newest contents are on the workers. To *write back* a tile is to copy those contents into
the view. A *version* is the outputs of one Dask task, and a task's *sources* are the versions
that it is given.
"""
