# Compiled so that Ctrl-C cannot split what runs under the lock.

from ..core.lock cimport ThreadState
from ..core.node cimport OpNode
