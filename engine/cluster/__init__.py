"""Runs tasks on a Dask cluster. Only an engine that is given one imports this."""
