/* How three pushers wait for room under max_pending, while ops finish.
 *
 * A thread waits for the low-water mark. A task of trio or asyncio waits for any room, and is woken
 * alone, so it passes the wake-up on. Each `atomic` block is one hold of the engine's lock. A
 * wake-up is really deferred until after the unlock, which waiters.pml checks.
 *
 * Mirrors engine/core/counters.py: BackPressure.add, BackPressure.remove, BackPressure.wake_pushers
 * Mirrors engine/core/waits.py: wait_for_room, _register, _unregister
 * Mirrors engine/core/retirement.py: Retirement._make_done
 * Mirrors engine/aio/awaiting.py: until, until_room
 */
#include "common.h"

#define MAX_PENDING 3
#define LOW_WATER (MAX_PENDING / 2)
#define me _pid

byte unfinished = MAX_PENDING;
bool is_thread[3];
bool is_listed[3], is_woken[3];
chan tasks = [3] of { byte };
byte first;  /* This is zero while the lock is free. */

#define is_full (unfinished >= MAX_PENDING)

inline wake_thread(p) {
    if
    :: is_listed[p] && unfinished <= LOW_WATER -> is_listed[p] = false;
       WAKE(is_woken[p] = true)
    :: else
    fi
}

inline wake_pushers() {
    wake_thread(0); wake_thread(1); wake_thread(2);
    if
    :: len(tasks) && !is_full -> tasks ? first;
       WAKE(is_woken[first] = true);
       first = 0
    :: else
    fi
}

active [3] proctype pusher() {
    if :: is_thread[me] = true :: true fi;
push:
    do :: atomic { !is_full -> unfinished++ } :: is_full -> break od;
register:
    atomic {
        if
        :: is_thread[me] && unfinished > LOW_WATER -> is_listed[me] = true
        :: !is_thread[me] && is_full -> tasks ! me
        :: else -> is_woken[me] = true
        fi
    }
asleep:
    if
    :: atomic { is_woken[me] -> is_woken[me] = false }
       if :: !is_thread[me] && is_full -> goto register :: else fi
    :: atomic {  /* The thread's timer has fired, or the task is cancelled, woken or not. */
           is_listed[me] = false; is_woken[me] = false;
           when(tasks ?? [eval(me)], tasks ?? eval(me))
       }
    fi;
    if
    :: !is_thread[me] && len(tasks) -> atomic { WAKE(wake_pushers()) }
    :: else
    fi;
    goto push
}

active proctype workers() {
    do
    :: atomic { unfinished -> unfinished--;
                WAKE(wake_pushers()) }
    od
}

#define sleeps(p) (pusher[p]@asleep && !is_woken[p])
#define rests(p) (sleeps(p) || pusher[p]@push)

/* Above the low-water mark, a thread relies on its timer to take what room there is. */
#define is_lost(p) (sleeps(p) && (is_thread[p] -> unfinished <= LOW_WATER : !is_full))

FORBID(all_three(rests) && any_of_three(is_lost))
