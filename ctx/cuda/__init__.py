"""Devices, streams and GPU memory, through CuPy."""
