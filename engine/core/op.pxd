# Compiled for speed alone: Op is a Python class, so that it can be generic.
