"""The graph of ops and variables, and the scheduler that drives it."""
