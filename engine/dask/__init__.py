"""Runs Dask graphs on an engine. Dask is imported only when a graph arrives."""
