# Compiled so that Ctrl-C cannot split what runs under the lock.
