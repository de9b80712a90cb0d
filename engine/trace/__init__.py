"""Records what an engine does, and writes it as a trace."""
