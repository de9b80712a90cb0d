/* How three waiters share the ops in shuffle mode, which has no workers and runs one op at a time.
 *
 * Each waiter is a thread, or a task on one shared loop. Each `atomic` block is one hold of the
 * engine's lock. A wake-up is really deferred until after the unlock, which waiters.pml checks.
 *
 * Mirrors engine/executors/inline.py: InlineExecutor.submit, InlineExecutor.wake_sleepers,
 *     InlineExecutor._wake_one_task, InlineExecutor.remove_waiter, InlineExecutor.run_next,
 *     InlineExecutor._choose
 * Mirrors engine/executors/shuffle.py: ShuffleExecutor.may_run, ShuffleExecutor.set_running
 */
#include "common.h"

#define me _pid

byte queued;
bool is_running;
bool is_task[3], is_listed[3], is_woken[3];

#define is_listed_task(w) (is_listed[w] && is_task[w])

inline wake_thread(w) {
    if
    :: is_listed[w] && !is_task[w] -> is_listed[w] = false;
       WAKE(is_woken[w] = true)
    :: else
    fi
}

inline wake_task(w) {
    is_listed_task(w) -> is_listed[w] = false;
    WAKE(is_woken[w] = true)
}

inline wake_one_task() { if :: wake_task(0) :: wake_task(1) :: wake_task(2) :: else fi }

inline wake_sleepers() { wake_thread(0); wake_thread(1); wake_thread(2); wake_one_task() }

active [3] proctype waiter() {
    if :: is_task[me] = true :: true fi;
outside:
    true;
    do
    :: atomic { queued && !is_running -> queued--; is_running = true }
       atomic { is_running = false;
                WAKE(wake_sleepers()) }
    :: atomic { !queued || is_running -> is_listed[me] = true }
asleep:
       if
       :: atomic { is_woken[me] -> is_woken[me] = false }
       :: true -> break  /* The wait has timed out, or is cancelled. */
       fi
    :: true -> break  /* The wait is over. */
    od;
    atomic {  /* This is remove_waiter, which only a waiter that has been listed needs. */
        is_listed[me] = false; is_woken[me] = false;
        if
        :: is_task[me] -> WAKE(wake_one_task())
        :: else
        fi
    }
    goto outside
}

active proctype pusher() {
    do
    :: atomic { queued < 2 -> queued++;
                WAKE(wake_sleepers()) }
    od
}

#define sleeps(w) (waiter[w]@asleep && !is_woken[w])
#define rests(w) (sleeps(w) || waiter[w]@outside)

FORBID(all_three(rests) && any_of_three(sleeps) && queued)
