/* How one thread sleeps on a compiled Waker, while three others wake it.
 *
 * The other models treat a Waker as a flag that remembers a wake-up. This model justifies that.
 * Each statement is one access to an atomic variable, or one call on the lock.
 *
 * Mirrors engine/runtime/waker.c: waker_wake, spin_until_set, sleep_until_set, waker_wait
 * Mirrors engine/runtime/waker.py: Waker.wake, Waker.__call__, Waker.wait
 */
#include "common.h"

mtype = { CLEAR, SET, ASLEEP };
mtype flag = CLEAR;
bool is_locked = true;
byte news, seen;  /* Each thread brings news before it wakes the sleeper. */
byte finished;

inline release_lock() { atomic { assert(is_locked); is_locked = false } }
#define acquire_lock() atomic { !is_locked -> is_locked = true }

active [3] proctype waker() {
    news++;
    if
    :: atomic { flag == ASLEEP -> flag = SET }
       WAKE(release_lock())
    :: atomic { flag != ASLEEP -> WAKE(flag = SET) }
    fi;
    finished++
}

active proctype sleeper() {
look:
    seen = news;
wait:
    if
    :: flag == SET  /* The spin, or the failed exchange after it, has seen the wake-up. */
    :: atomic { flag == CLEAR -> flag = ASLEEP }
asleep:
       if
       :: acquire_lock()
       :: is_locked ->  /* A timeout or a signal has ended the sleep. */
          if
          :: atomic { flag == ASLEEP -> flag = CLEAR } goto wait
          :: flag != ASLEEP ->
taking_lock:
             acquire_lock()
          fi
       fi
    fi;
    flag = CLEAR;
    goto look
}

/* The sleeper must learn all the news without its timeout. */
FORBID(finished == 3 && is_locked && ((sleeper@asleep && seen < 3) || sleeper@taking_lock))
