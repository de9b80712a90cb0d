# Compiled for speed alone.
