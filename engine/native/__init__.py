"""Calls of machine code that need no GIL: C kernels and numba functions."""
