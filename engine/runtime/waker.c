/* The compiled half of waker.py.
 *
 * A thread that finds the GIL taken sleeps in the kernel, which would undo what spinning gains.
 * The waking thread still holds the GIL, but is often about to wait in turn. So a woken thread
 * spins on until some thread has released the GIL to wait, or until a short grace period is over.
 */

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { CLEAR, SET, ASLEEP };
enum { TIMED_OUT, WOKEN, INTERRUPTED };
enum { GRACE_NS = 4000 };

/* This is an array of one, so that Cython passes it by address. */
typedef struct {
    atomic_int flag;
    atomic_uint releases_at_wake;
    PyThread_type_lock lock; /* It is released only for a thread that is asleep. */
} waker_state[1];

static atomic_uint gil_releases;

static inline long long read_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int waker_open(waker_state waker) {
    waker->lock = PyThread_allocate_lock();
    if (!waker->lock) return PyErr_NoMemory(), -1;
    PyThread_acquire_lock(waker->lock, NOWAIT_LOCK);
    return 0;
}

static void waker_close(waker_state waker) {
    if (waker->lock) PyThread_free_lock(waker->lock);
}

static void waker_wake(waker_state waker) {
    waker->releases_at_wake = gil_releases;
    if (atomic_exchange(&waker->flag, SET) == ASLEEP) PyThread_release_lock(waker->lock);
}

static int spin_until_set(waker_state waker, double seconds) {
    long long end = read_clock() + (long long) (seconds * 1e9);
    while (waker->flag != SET) {
        if (read_clock() >= end) return 0;
        sched_yield();
    }
#ifndef Py_GIL_DISABLED
    end = read_clock() + GRACE_NS;
    while (gil_releases == waker->releases_at_wake && read_clock() < end) continue;
#endif
    return 1;
}

static int sleep_until_set(waker_state waker, double seconds) {
    int expected = CLEAR;
    if (!atomic_compare_exchange_strong(&waker->flag, &expected, ASLEEP)) return WOKEN;
    PY_TIMEOUT_T microseconds = seconds > 1e6 ? -1 : (PY_TIMEOUT_T) (seconds * 1e6) + 1;
    PyLockStatus status = PyThread_acquire_lock_timed(waker->lock, microseconds, 1);
    if (status == PY_LOCK_ACQUIRED) return WOKEN;
    expected = ASLEEP;
    if (atomic_compare_exchange_strong(&waker->flag, &expected, CLEAR))
        return status == PY_LOCK_INTR ? INTERRUPTED : TIMED_OUT;
    PyThread_acquire_lock(waker->lock, WAIT_LOCK); /* A wake-up has just begun to release it. */
    return WOKEN;
}

static int waker_wait(waker_state waker, double spin, double timeout) {
    int outcome;
    Py_BEGIN_ALLOW_THREADS
    gil_releases++;
    outcome = spin > 0 && spin_until_set(waker, spin) ? WOKEN : sleep_until_set(waker, timeout);
    if (outcome == WOKEN) waker->flag = CLEAR;
    Py_END_ALLOW_THREADS
    return outcome;
}
