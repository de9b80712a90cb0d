/* The compiled half of gil_sampler.py.
 *
 * The sampler is a thread without a Python thread state, so it never takes the GIL. It reads the
 * states of the threads in `listed`. A capsule in each state's dict takes the thread off that list,
 * under the mutex, and CPython releases that dict before it frees the state.
 *
 * A result of gc.get_objects() can keep the dict alive for longer, so the exit of the system thread
 * also takes its state off the list. From Python 3.12, a sample that falls between the freeing of
 * the state and that exit still reads one word of freed memory. CPython has no public hook that
 * would close this gap. On Python 3.11 the sampler only compares addresses, and reads no state.
 */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum { MEAN_PAUSE_NS = 400000 };

typedef struct sampled_thread {
    atomic_llong held, recording; /* These count samples. */
    PyThreadState *state; /* This is NULL once the thread is gone. */
    pthread_t id;
    struct sampled_thread *next;
} sampled_thread;

static struct {
    pthread_mutex_t mutex;
    sampled_thread *listed, unlisted;
    int users, is_running, has_handlers;
    pthread_key_t exit_key;
    atomic_int is_recording; /* Only the holder of the GIL sets this. */
    atomic_llong samples;
    PyObject *key;
} sampler = {PTHREAD_MUTEX_INITIALIZER};

#if PY_VERSION_HEX < 0x030C0000
#define holds_gil(thread_state) (_PyThreadState_UncheckedGet() == (thread_state))
#define is_being_cleared(thread_state) 0 /* The sampler only compares its address. */
#else
#define holds_gil(thread_state) (((volatile PyThreadState *) (thread_state))->_status.active)
#define is_being_cleared(thread_state) ((thread_state)->_status.finalizing)
#endif

static void sampler_lock(void) { pthread_mutex_lock(&sampler.mutex); }
static void sampler_unlock(void) { pthread_mutex_unlock(&sampler.mutex); }

static void sampler_on_thread_exit(void *unused) {
    sampler_lock();
    for (sampled_thread *thread = sampler.listed; thread; thread = thread->next)
        if (pthread_equal(thread->id, pthread_self())) thread->state = NULL;
    sampler_unlock();
}

static void sampler_after_fork(void) {
    for (sampled_thread *thread = sampler.listed; thread; thread = thread->next)
        if (!pthread_equal(thread->id, pthread_self())) thread->state = NULL;
    sampler.is_running = 0;
    sampler_unlock();
}

static void *sampler_run(void *unused) {
    unsigned seed = 1;
    for (;;) {
        /* Even pauses could fall into step with ops of one length. */
        struct timespec pause = {0, MEAN_PAUSE_NS / 2 + rand_r(&seed) % MEAN_PAUSE_NS};
        nanosleep(&pause, NULL);
        sampler_lock();
        if (!sampler.users) break;
        for (sampled_thread *thread = sampler.listed; thread; thread = thread->next)
            if (thread->state && holds_gil(thread->state))
                ++*(sampler.is_recording ? &thread->recording : &thread->held);
        sampler.samples++;
        sampler_unlock();
    }
    sampler.is_running = 0;
    sampler_unlock();
    return NULL;
}

/* If no thread can be started, there are no samples, and the trace says nothing of the GIL. */
static inline void sampler_add_user(void) {
    if (!sampler.has_handlers)
        sampler.has_handlers = !pthread_key_create(&sampler.exit_key, sampler_on_thread_exit) &&
                               !pthread_atfork(sampler_lock, sampler_unlock, sampler_after_fork);
    sampler_lock();
    sampler.users++;
    if (!sampler.is_running && sampler.has_handlers) {
        pthread_t thread;
        sigset_t all, before;
        sigfillset(&all); /* Ctrl-C must interrupt one of Python's threads. */
        pthread_sigmask(SIG_SETMASK, &all, &before);
        sampler.is_running = !pthread_create(&thread, NULL, sampler_run, NULL);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (sampler.is_running) pthread_detach(thread);
    }
    sampler_unlock();
}

static inline void sampler_remove_user(void) {
    sampler_lock();
    sampler.users--;
    sampler_unlock();
}

static void sampler_unlist(PyObject *capsule) {
    sampled_thread *thread = PyCapsule_GetPointer(capsule, NULL), **link = &sampler.listed;
    sampler_lock();
    while (*link != thread) link = &(*link)->next;
    *link = thread->next;
    sampler_unlock();
    free(thread);
}

/* A thread that cannot be listed gets counts that stay at zero. */
static inline sampled_thread *sampler_this_thread(void) {
    PyThreadState *state = PyThreadState_Get();
    PyObject *values = is_being_cleared(state) ? NULL : PyThreadState_GetDict(), *capsule;
    sampled_thread *thread;
    if (!sampler.key) sampler.key = PyUnicode_InternFromString("depengine.gil_sampler");
    if (!values || !sampler.key) return PyErr_Clear(), &sampler.unlisted;
    if ((capsule = PyDict_GetItem(values, sampler.key))) return PyCapsule_GetPointer(capsule, NULL);

    if (!sampler.has_handlers || pthread_setspecific(sampler.exit_key, &sampler))
        return &sampler.unlisted;
    if (!(thread = calloc(1, sizeof *thread))) return &sampler.unlisted;
    if (!(capsule = PyCapsule_New(thread, NULL, sampler_unlist)))
        return free(thread), PyErr_Clear(), &sampler.unlisted;
    thread->state = state;
    thread->id = pthread_self();
    sampler_lock();
    thread->next = sampler.listed;
    sampler.listed = thread;
    sampler_unlock();
    if (PyDict_SetItem(values, sampler.key, capsule) < 0) PyErr_Clear(), thread = &sampler.unlisted;
    Py_DECREF(capsule);
    return thread;
}

#define sampler_samples() ((long long) sampler.samples)
#define sampler_held() ((long long) sampler_this_thread()->held)
#define sampler_recording() ((long long) sampler_this_thread()->recording)
#define sampler_set_recording(value) \
    atomic_store_explicit(&sampler.is_recording, value, memory_order_relaxed)
