/* How a stream's watcher gets its work, and answers two threads that wait for it to catch up.
 *
 * The inbox is a SimpleQueue, whose `put` wakes the watcher. A callback on the watching thread may
 * wait for a later op, and then starts another thread to watch. Up to three threads watch in turn.
 *
 * Mirrors engine/executors/watcher.py: Watcher.watch, Watcher.catch_up, Watcher.mark_blocked,
 *     Watcher.stop, Watcher._work
 */
#include "common.h"

#define me _pid
#define OP 2
#define STOP 3

chan inbox = [6] of { byte };  /* With `_line`, this is one queue. 0 and 1 are callers' events. */
byte started = 1;  /* This many threads have been started, and the last is the one that watches. */
byte unfinished;
bool is_set[2], is_stopped, has_ended;

active [3] proctype watcher() {
    byte entry;
absent:
    started > me;
asleep:
    do
    :: inbox ? entry;
       if
       :: entry == STOP -> has_ended = true; break
       :: entry == OP -> unfinished--;
          if
          :: me < 2 ->  /* A callback waits, perhaps for ever. */
             WAKE(started++);
             break
          :: true
          fi
       :: else -> WAKE(is_set[entry] = true)
       fi
    od;
gone:
    false
}

active [2] proctype caller() {
    WAKE(inbox ! _pid - 3);
asleep:
    is_set[_pid - 3];  /* Its timer only looks for a broken engine or a capture. */
gone:
    false
}

active proctype launcher() {
    byte launched;
idle:
    do
    :: atomic { launched < 3 -> launched++; unfinished++ }
       WAKE(inbox ! OP)
    :: !unfinished && caller[3]@gone && caller[4]@gone -> is_stopped = true;
       WAKE(inbox ! STOP);
       break
    od;
gone:
    false
}

#define rests(w) (watcher[w]@gone || (watcher[w]@absent && started <= w) \
    || (watcher[w]@asleep && empty(inbox)))
#define is_lost(c) (caller[c + 3]@asleep && !is_set[c])

FORBID(all_three(rests) && (launcher@idle || launcher@gone)
    && (unfinished || is_lost(0) || is_lost(1) || (is_stopped && !has_ended)))
