"""Compiles a captured graph into one op, whose steps run without the dynamic graph."""
