/* How three threads hand the engine's lock over, where the GIL makes counting atomic.
 *
 * The mutex stays locked, except to wake one contender. Compiled code keeps the GIL from a count to
 * the test of that count, so those make one step. Elsewhere the lock is a plain mutex.
 *
 * Mirrors engine/core/lock.py: Lock._lock, Lock._unlock
 */
#include "common.h"

bool is_mutex_locked = true;
byte contenders, holders, sleepers;

inline release_mutex() { assert(is_mutex_locked); is_mutex_locked = false }

active [3] proctype thread() {
    do
    :: if
       :: atomic { contenders == 0 -> contenders++ }
       :: atomic { contenders > 0 -> contenders++; sleepers++ }
          atomic { !is_mutex_locked -> is_mutex_locked = true; sleepers-- }
       fi;
       holders++;
       atomic {
           holders--; contenders--;
           if
           :: contenders -> WAKE(release_mutex())
           :: else
           fi
       }
    od
}

FORBID(holders > 1 || (contenders && sleepers == contenders && is_mutex_locked))
