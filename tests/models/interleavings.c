/* Forces the real executor.c through interleavings in which executor.pml once lost a wake-up.
 *
 * The clock and the condition variable are wrapped, so that a thread can be held at a chosen point.
 * The argument names the interleaving. If the wake-up is lost, the program never ends.
 */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#define wait_until(condition) while (!(condition)) sched_yield()

static _Thread_local void (*on_clock)(void), (*on_signal)(void);
static atomic_bool has_slept, has_napped;

static int read_clock(clockid_t clock, struct timespec *now) {
    if (on_clock) on_clock();
    return clock_gettime(clock, now);
}

/* POSIX lets a signal wake any waiter. Here it prefers one that naps, and a nap never times out. */
static pthread_cond_t nap_cond = PTHREAD_COND_INITIALIZER;

static int cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex) {
    *(cond == &nap_cond ? &has_napped : &has_slept) = true;
    return pthread_cond_wait(cond, mutex);
}

static int cond_signal(pthread_cond_t *cond) {
    if (on_signal) on_signal();
    return pthread_cond_signal(has_napped ? &nap_cond : cond);
}

static int cond_broadcast(pthread_cond_t *cond) {
    return pthread_cond_broadcast(&nap_cond) | pthread_cond_broadcast(cond);
}

#define clock_gettime read_clock
#define pthread_cond_wait cond_wait
#define pthread_cond_timedwait(cond, mutex, until) cond_wait(&nap_cond, mutex)
#define pthread_cond_signal cond_signal
#define pthread_cond_broadcast cond_broadcast
#include "executor.c"

static StepExecutor *executor;
static atomic_bool has_left[3];
static bool has_endless_turn[3];

static void *take_turn(void *argument) {
    intptr_t seat = (intptr_t) argument;
    Worker *worker = executor_start_turn(executor, seat, seat);
    worker->turn_start += has_endless_turn[seat] ? INT64_MAX / 2 : -TURN_NS;
    executor_work(executor, worker);
    has_left[seat] = true;
    return NULL;
}

static void start_worker(intptr_t seat) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, take_turn, (void *) seat)) abort();
    pthread_detach(thread);
}

/* The flag is set under the mutex, so the worker is waiting once the mutex is free again. */
static void wait_until_waiting(atomic_bool *flag) {
    wait_until(*flag);
    pthread_mutex_lock(&executor->mutex);
    pthread_mutex_unlock(&executor->mutex);
}

static void open_graph(int steps, const Function *functions, const int64_t *offsets,
                       const int32_t *successors) {
    uint64_t calls[16] = {0};
    for (int i = 0; i < steps; i++) calls[2 * i] = (uintptr_t) functions[i];
    executor = executor_new(steps, calls, offsets, successors, 3);
    executor_reset(executor, 1, NULL, 0);
    executor_open(executor);
}

/* Worker 0 puts a step back in order to yield, but then the pool no longer wants it. Meanwhile
 * worker 1 releases two steps. All three steps must run at once, so worker 2 has to be woken. */

static atomic_bool has_begun, may_release;
static atomic_int arrivals;

static void release_while_spinning(void) {
    if (!executor->spinners) return;
    on_clock = NULL;
    may_release = true;
    wait_until(arrivals);
}

static void stop_wanting(void) {
    executor_set_wanted(executor, false);
    start_worker(2);
    wait_until_waiting(&has_slept);
    on_clock = release_while_spinning;
}

static int start_wanting(void **args) {
    start_worker(1);
    wait_until(has_begun);
    executor_set_wanted(executor, true);
    on_clock = stop_wanting;
    return 0;
}

static int release_two(void **args) {
    has_begun = true;
    wait_until(may_release);
    return 0;
}

static int meet(void **args) {
    may_release = true;
    arrivals++;
    wait_until(arrivals == 3);
    return 0;
}

static void put_back_and_stay(void) {
    static const Function functions[] = {start_wanting, release_two, meet, meet, meet};
    static const int64_t offsets[] = {0, 1, 1, 3, 3, 3, 3, 3, 3, 3, 3};
    static const int32_t successors[] = {2, 3, 4};
    open_graph(5, functions, offsets, successors);
    start_worker(0);
    wait_until(arrivals == 3);
}

/* Worker 0 has counted worker 1 as woken, but has not signalled yet, when the pool wants its
 * workers. The signal then goes to worker 2, which has begun a nap. Worker 1 must still leave. */

static void let_another_nap(void) {
    on_signal = NULL;
    executor_set_wanted(executor, true);
    start_worker(2);
    wait_until_waiting(&has_napped);
}

static int let_one_sleep(void **args) {
    start_worker(1);
    wait_until_waiting(&has_slept);
    on_signal = let_another_nap;
    return 0;
}

static int outlast_sleeper(void **args) {
    wait_until(has_left[1]);
    return 0;
}

static void signal_goes_astray(void) {
    static const Function functions[] = {let_one_sleep, outlast_sleeper, NULL};
    static const int64_t offsets[] = {0, 2, 2, 2, 2, 2, 2};
    static const int32_t successors[] = {1, 2};
    open_graph(3, functions, offsets, successors);
    has_endless_turn[0] = has_endless_turn[2] = true;
    start_worker(0);
    wait_until(has_left[1]);
}

int main(int count, char **arguments) {
    if (count == 2 && !strcmp(arguments[1], "put_back_and_stay")) put_back_and_stay();
    else if (count == 2 && !strcmp(arguments[1], "signal_goes_astray")) signal_goes_astray();
    else return 2;
}
