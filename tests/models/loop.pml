/* How three threads wake a trio loop, so that a burst of calls wakes it only once.
 *
 * No lock is held, and each step is one access to a field of the queue.
 *
 * Mirrors engine/aio/wakers.py: EntryQueue.call_soon, EntryQueue._deliver, TrioWaker.wake
 */
#include "common.h"

byte calls;
bool is_due;
byte deliveries;  /* The loop has yet to call `_deliver` this many times. */
byte finished;

active [3] proctype thread() {
    calls++;
    if
    :: !is_due -> is_due = true;
       WAKE(deliveries++)
    :: else
    fi;
    finished++
}

active proctype loop() {
    byte count;
asleep:
    do
    :: atomic { deliveries -> deliveries-- }
       is_due = false;
       count = calls;
       do :: atomic { count -> count--; calls-- } :: !count -> break od
    od
}

FORBID(finished == 3 && loop@asleep && !deliveries && calls)
