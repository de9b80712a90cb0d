"""Captures pushes as a graph, plans its edges once, and launches it many times."""
