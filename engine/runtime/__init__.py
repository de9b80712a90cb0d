"""Code that depends on the internals of CPython, or on the private names of other packages."""
