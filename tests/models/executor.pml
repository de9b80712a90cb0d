/* How the three workers of a compiled graph spin, sleep and wake each other.
 *
 * Each step of the model is one access to an atomic variable or a deque. A deque is only a count.
 * The graph is arbitrary: a step releases any successors, so long as at most MOST_LIVE are live.
 *
 * Mirrors engine/compiled/executor.c: is_any_ready, is_python_free, has_work, must_yield, wake,
 *     wake_if_work, wake_all, sleep_once, wait_for_work, enter, executor_stop, executor_claim_end,
 *     complete, put_back, take, steal_from_any, take_oldest, may_go_on, start_python_step,
 *     run_steps, leave, executor_work, executor_end_python_step, executor_reset, executor_open,
 *     executor_set_wanted
 * Mirrors engine/compiled/launch.py: Stopper.notify
 *
 * Scenario NATIVE: one run of native steps, in which a worker may take an old step to be fair.
 * Scenario TURNS: a worker may go back to the pool at any time, and may return.
 * Scenario WANTED: the pool comes to have other work, so sleeping workers must look at the clock.
 * Scenario RUNS: a step may fail, and the next run begins while workers still spin.
 * Scenario CANCEL: another thread stops the run.
 * Scenario PYTHON: one run of Python steps, short and long.
 */
#include "common.h"

#define MOST_LIVE (NATIVE || PYTHON -> 3 : 2)
#define me _pid

byte ready[3] = { 1, 0, 0 };
byte live = 1;  /* This many steps are ready or running. */
bool is_open = true, is_unreported = true;  /* With `inside`, these make up the gate. */
byte inside;
bool is_stopped, is_wanted;
byte sleepers, spinners, wake_ups;
bool mutex;

/* python_free_at is zero, in the future or in the past. */
#define FREE 0
#define RESERVED 1
#define EXPIRED 2
byte python = FREE;
bool is_python_due;  /* A long Python step has left others ready. It is for the monitor. */

/* This is the state of the condition variable. A nap has a timeout, and a sleep has none. */
#define AWAKE 0
#define SLEEPING 1
#define NAPPING 2
byte at[3];

#define waits(w) (at[w] != AWAKE)
#define sleeps(w) (at[w] == SLEEPING)
#define has_ready(w) (ready[w] > 0)
#define is_over (!is_open && is_unreported && !inside)

/* Waking */

inline cond_signal() {  /* POSIX lets it pick any thread that is waiting by now. */
    if
    :: atomic { waits(0) -> at[0] = AWAKE }
    :: atomic { waits(1) -> at[1] = AWAKE }
    :: atomic { waits(2) -> at[2] = AWAKE }
    :: !any_of_three(waits)
    fi
}

#define unblock(w) at[w] = (waits(w) -> AWAKE : at[w])
inline cond_broadcast() { atomic { unblock(0); unblock(1); unblock(2) } }

inline count_woken(all) {  /* This is the part of `wake` that holds the mutex. */
    atomic {
        !mutex -> mutex = true;
        count = (all || !sleepers -> sleepers : 1);
        wake_ups = wake_ups + count;
        spinners = spinners + count
    }
    atomic { sleepers = sleepers - count; count = 0; mutex = false }
}

inline need_work() {  /* This is has_work, which looks at one deque after another. */
#if PYTHON
    need(python != RESERVED);
#endif
    if :: ready[0] :: else -> if :: ready[1] :: else -> need(ready[2]) fi fi;
    need(is_open)
}

inline wake_if_work() {
    do
    :: need(sleepers); need(!spinners); need_work();
       count_woken(false);
       WAKE(cond_signal());
       break
    od
}

inline wake_every_sleeper() {
    count_woken(true);
    WAKE(cond_broadcast())
}

inline wake_all() { when(sleepers, wake_every_sleeper()) }

inline executor_stop() {
    is_stopped = true;
    is_open = false;
    WAKE(wake_all())  /* Needed in NATIVE, RUNS, CANCEL. */
}

/* Sleeping */

inline sleep_once() {
    atomic { !mutex -> mutex = true; sleepers++ }
    spinners--;
    do
    :: need(is_open);
       do :: need_work(); goto awake od;
       atomic { at[me] = (PYTHON || is_wanted -> NAPPING : SLEEPING); mutex = false }
       /* Besides a signal, a nap's timer or a spurious wake-up may end the wait. */
       atomic { !mutex -> mutex = true; at[me] = AWAKE }
       break
    od;
awake:
    if
    :: atomic { wake_ups -> wake_ups--; mutex = false }
    :: atomic { !wake_ups -> spinners++ }
       atomic { sleepers--; mutex = false }
    fi
}

/* The workers */

/* This is must_yield, except that a turn may or may not be found to be over at any time. */
#define may_yield (TURNS || is_wanted)

#define take_from(w) atomic { ready[w] -> ready[w]--; is_python_due = false }
#define release() live < MOST_LIVE -> live++; ready[me]++

active [3] proctype worker() {
    bool has_python_role;
    byte count;
pool:
    is_open;
enter:
    if :: atomic { is_open -> inside++ } :: !is_open -> goto claim_end fi;

take:
    if
    :: is_stopped || may_yield -> goto leave
#if PYTHON
    /* run_steps asks whether Python is free, but executor_end_python_step does not. */
    :: !has_python_role && python == RESERVED -> goto leave
    :: !is_stopped && (has_python_role || python != RESERVED)
#else
    :: !is_stopped
#endif
    fi;
    if :: take_from(me); goto start :: !ready[me] fi;
    /* A thief that loses a race comes away with nothing, so a steal may always fail. */
    if
    :: take_from((me + 1) % 3)
    :: take_from((me + 2) % 3)
    :: !has_python_role -> goto leave
    :: atomic { has_python_role -> has_python_role = false; python = FREE } goto take
    fi;
    WAKE(wake_if_work());

start:
#if PYTHON
    if
    :: atomic { python = RESERVED; has_python_role = true; is_python_due = false }
    :: atomic { python = FREE; has_python_role = true; is_python_due = any_of_three(has_ready) }
       WAKE(wake_if_work())  /* Needed in PYTHON. */
    fi;
#endif
step:  /* The step ends, and `complete` releases its successors. */
    if
    :: true  /* There is one, which the worker keeps as its next step. */
    :: atomic { live > 1 -> live-- } goto take
    :: atomic { release() }
       if :: atomic { release() } :: true fi;
#if !PYTHON
       WAKE(wake_if_work())
#endif
    :: atomic { live == 1 || RUNS -> live-- }  /* It was the last step, or it failed. */
       executor_stop();
       goto leave
    fi;
    if
    :: !is_stopped -> goto start
    :: is_stopped  /* `leave` drops the next step of a stopped run. */
    :: !is_stopped && may_yield -> ready[me]++  /* This is put_back. */
#if NATIVE
    :: !is_stopped ->  /* This is take_oldest, which puts the next step back. */
       if :: take_from(0) :: take_from(1) :: take_from(2) :: true -> goto start fi;
       ready[me]++;
       WAKE(wake_if_work());
       goto start
#endif
    fi;

leave:
    atomic { inside--; has_python_role = false }
claim_end:
    if :: atomic { is_over -> is_unreported = false } goto pool :: !is_over fi;
    if
    :: may_yield -> goto turn_is_over
    :: !PYTHON && ready[me] && is_open -> goto enter  /* This and the loop are wait_for_work. */
    :: PYTHON || !(ready[me] && is_open)
    fi;
    spinners++;
    do  /* What a spinner has seen may be stale, so it may do anything next. */
    :: sleep_once()
    :: spinners--; goto enter
    :: !is_open || may_yield -> spinners--; break
    od;
turn_is_over:
    WAKE(wake_if_work());  /* Needed in TURNS. */
    goto pool
}

/* These calls come from other threads, and from the clock. */
active proctype owner() {
    byte count;
idle:
    do
#if WANTED
    :: atomic { !is_wanted -> is_wanted = true }
       WAKE(wake_every_sleeper())  /* Needed in WANTED. */
#elif CANCEL
    :: !is_stopped -> executor_stop();
       atomic { when(is_over, is_unreported = false) }
#elif RUNS
    :: atomic {
           !is_unreported -> is_stopped = false;
           if :: live = 1 :: live = 2 fi;
           ready[0] = 1; ready[1] = live - 1; ready[2] = 0
       }
       atomic { is_open = true; is_unreported = true }
#endif
    :: atomic { python == RESERVED -> python = EXPIRED }
    od
}

/* A worker may stay for ever in a step, or in the pool. */
#define rests(w) (waits(w) || worker[w]@step || worker[w]@pool)

/* Once no thread will go on by itself, no worker may be waiting for something that has come. */
FORBID(all_three(rests) && owner@idle && (
       (any_of_three(waits) && (PYTHON -> is_python_due : any_of_three(has_ready)))
    || (any_of_three(waits) && !is_open)
    || (any_of_three(sleeps) && is_wanted)
    || is_over))
