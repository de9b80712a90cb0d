# Compiled for speed alone, as every call of an operator passes through it.
