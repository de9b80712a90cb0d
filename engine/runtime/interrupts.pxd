# This module is compiled so that no signal handler runs between its statements.
