"""Compiles a captured graph of GPU ops to one CUDA graph."""
