# This module is compiled so that Ctrl-C cannot interrupt what runs under the lock.
