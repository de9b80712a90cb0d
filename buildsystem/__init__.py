"""Compiles each module that has a .pxd beside it. This package is not installed."""
