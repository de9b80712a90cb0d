# Compiled so that no signal handler runs between its statements.
