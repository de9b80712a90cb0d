/* How three threads wait for ops, while workers finish those ops or break the engine.
 *
 * Two threads wait for one op, and the third for another. Each `atomic` block that tests
 * `is_broken` is one hold of the engine's lock.
 *
 * Mirrors engine/core/waits.py: block, _sleep, begin_wait, _register, end_wait, _unregister
 * Mirrors engine/core/waiter.py: Waiter.notify, Waiter.notify_broken
 * Mirrors engine/core/retirement.py: Retirement._make_done
 * Mirrors engine/core/lock.py: Lock.acquire, Lock.release, Lock.defer, Lock.fail,
 *     Lock.refuse_if_broken
 * Mirrors engine/core/thread_state.py: ThreadState.run_deferred
 */
#include "common.h"

#define me _pid
#define target(w) (w / 2)
#define bit_of(w) (1 << w)

bool is_done[2], is_broken;
byte op_listeners[2], lock_listeners;  /* These are sets of waiters, with a bit for each. */
bool is_over[3], is_woken[3];

active [3] proctype waiter() {
    lock_listeners = lock_listeners | bit_of(me);
    atomic {
        if
        :: is_broken -> goto end_wait
        :: !is_broken && is_done[target(me)] -> is_over[me] = true
        :: else -> op_listeners[target(me)] = op_listeners[target(me)] | bit_of(me)
        fi
    }
    do
    :: need(!is_over[me]);
       need(!is_broken);
asleep:
       if
       :: atomic { is_woken[me] -> is_woken[me] = false }
       :: true  /* The timer that looks for a stall has fired. */
       :: true -> break  /* The caller's timeout has passed, or Ctrl-C has come. */
       fi
    od;
end_wait:
    lock_listeners = lock_listeners & ~bit_of(me);
    atomic {
        when(!is_broken, op_listeners[target(me)] = op_listeners[target(me)] & ~bit_of(me));
        is_over[me] = true; is_woken[me] = true  /* Nothing reads these again, so they are fixed. */
    }
}

/* Remove the first waiter from the thread's deferred work, and call it `w`. */
#define pop_deferred() deferred -> w = (deferred & 1 -> 0 : (deferred & 2 -> 1 : 2)); \
    deferred = deferred & ~bit_of(w)

#define notify(w) when(op_listeners[op] & bit_of(w), is_over[w] = true)
#define op (_pid - 3)

active [2] proctype worker() {
    byte deferred, w;
running:
    if
    :: atomic {
           !is_broken -> is_done[op] = true;
           notify(0); notify(1); notify(2);
           WAKE(deferred = op_listeners[op]);
           op_listeners[op] = 0
       }
    :: true -> goto fail  /* An error has come under the lock. */
    fi;
    do
    :: atomic { pop_deferred();
                WAKE(is_woken[w] = true); w = 0 }
    :: atomic { pop_deferred(); w = 0 } goto fail  /* An error has lost this wake-up. */
    :: !deferred -> goto finished
    od;
fail:
    is_broken = true;
    atomic { WAKE(deferred = deferred | lock_listeners);
             lock_listeners = 0 }
    do
    :: atomic { pop_deferred();
                WAKE(is_woken[w] = true); w = 0 }
    :: !deferred -> break
    od;
finished:
    false
}

#define rests(w) (worker[w]@running || worker[w]@finished)
#define is_lost(w) (waiter[w]@asleep && !is_woken[w] && (is_done[target(w)] || is_broken))

/* No waiter needs its timer to learn that its op is done, or that the engine is broken. */
FORBID(rests(3) && rests(4) && any_of_three(is_lost))
