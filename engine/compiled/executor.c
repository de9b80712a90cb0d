/* Runs the steps of a compiled graph on several threads. It knows nothing of Python.
 *
 * Each step has a join counter, which counts its unfinished predecessors. The worker that brings a
 * counter to zero runs that step next, or puts it on a deque of its own, from which idle workers
 * steal. An edge leads to a step of the same repeat or of the next. One counter serves all repeats,
 * because edges.py guarantees that no predecessor finishes its next repeat before the step has
 * finished the current one.
 *
 * A worker touches steps only while it is counted in the `gate`. Once the gate is closed and empty,
 * exactly one worker is told that the run is over, and the next run may then reset the steps.
 *
 * An idle worker spins briefly and then sleeps. A worker reads `sleepers` after it adds a step, and
 * reads the deques after it counts itself in `sleepers`. At least one of two such workers therefore
 * sees the other, and no wake-up is lost. While some worker is spinning, nobody is woken. Instead,
 * the spinner wakes a sleeper if there is still work after it has stolen a step.
 */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    CACHE_LINE = 64,
    NO_STEP = -1,
    PYTHON_FUNCTION = 1, /* This address marks a step that the caller must run. 0 runs nothing. */

    SPIN_NS = 100000,    /* An idle worker spins this long, as waking takes tens of microseconds. */
    POLITE_NS = 5000,    /* After this long, a spinning worker offers its core to other threads. */
    TURN_NS = 1000000,   /* A worker stays this long before it yields to the pool's other work. */
    NAP_NS = 1000000,    /* A worker that must watch the clock sleeps this long at a time. */
    TINY_STEP_NS = 250,  /* Moving shorter steps to another core costs more than it gains. */
    MOST_PATIENCE_NS = 32000, /* A spinning worker looks for work at least this often. */
    LONG_PYTHON_NS = 20000, /* A longer Python step is worth passing the GIL to another worker. */
    HANDOVER_NS = 30000, /* Ending one run and starting the next takes less than this. */
    FAIR_STEPS = 256,    /* After this many steps, a worker takes one that has waited long. */
};

/* These are flags of `gate`, whose lower bits count the workers inside. UNREPORTED stays set until
 * one caller has been told that the run is over. */
enum { OPEN = 1 << 30, UNREPORTED = 1 << 29 };
/* These are flags of `signals`. WANTED means that the pool has other work for the workers. */
enum { STOPPED = 1, WANTED = 2 };
enum { NATIVE, PYTHON };
enum { TURN_IS_OVER, RUN_IS_OVER, PYTHON_STEP, STEP_FAILED };

typedef int (*Function)(void **args);

typedef struct {
    _Alignas(CACHE_LINE) Function function;
    void **args;
    const int32_t *successors;  /* Those in the same repeat come first. */
    int32_t same_repeat, all_repeats;   /* These count successors. */
    int32_t first_count, later_count;   /* These count predecessors, in the first repeat and later. */
    _Atomic int32_t counter;
    uint8_t kind;
    bool was_long;
    int64_t repeat;
} Step;

/* This is Chase and Lev's deque. It never fills, as a step is in at most one deque at a time. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t top;
    _Atomic int64_t bottom;
    _Atomic int32_t *items;
    int64_t mask;
} Deque;

typedef struct {
    int64_t repeat, step, thread, start, end;
} LogEntry;

typedef struct {
    Deque ready[2];
    _Alignas(CACHE_LINE) int32_t next; /* The worker runs this step next, or is running it. */
    int32_t number, result;
    bool is_inside, has_python_role;
    int64_t thread, turn_start, step_start, busy_since, steps_since, steps_run, patience;
} Worker;

typedef struct {
    Step *steps;
    Worker *workers;
    int32_t *roots;
    int32_t step_count, worker_count, root_count, sink_count;
    bool has_python;
    int64_t last_repeat;
    LogEntry *log;
    int64_t log_size;

    /* Every step reads these, and they seldom change. */
    _Alignas(CACHE_LINE) _Atomic int signals;
    _Atomic int sleepers;

    _Alignas(CACHE_LINE) _Atomic int gate;
    _Atomic int spinners;
    _Atomic int32_t unfinished_sinks;
    _Atomic int64_t logged;

    /* Until this time, Python steps are left to the worker that is running them. */
    _Alignas(CACHE_LINE) _Atomic int64_t python_free_at;

    _Alignas(CACHE_LINE) pthread_mutex_t mutex;
    pthread_cond_t wake_up;
    int wake_ups; /* This many sleepers have been woken, and have not noticed yet. */
} StepExecutor;

#define peek(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define poke(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

/* This is the clock of Python's perf_counter, which traces use. */
static inline int64_t now_ns(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Deques */

static inline void push(Deque *deque, int32_t step) {
    int64_t bottom = peek(deque->bottom);
    poke(deque->items[bottom & deque->mask], step);
    deque->bottom = bottom + 1;
}

static inline int32_t pop(Deque *deque) {
    int64_t bottom = peek(deque->bottom) - 1;
    if (bottom < peek(deque->top)) return NO_STEP;
    deque->bottom = bottom;
    int64_t top = deque->top;
    int32_t step = peek(deque->items[bottom & deque->mask]);
    if (top < bottom) return step;
    /* A thief may be taking this last step too. */
    if (top > bottom || !atomic_compare_exchange_strong(&deque->top, &top, top + 1)) step = NO_STEP;
    atomic_store_explicit(&deque->bottom, bottom + 1, memory_order_release);
    return step;
}

static inline int32_t steal(Deque *deque) {
    int64_t top = deque->top;
    if (top >= deque->bottom) return NO_STEP;
    int32_t step = peek(deque->items[top & deque->mask]);
    return atomic_compare_exchange_strong(&deque->top, &top, top + 1) ? step : NO_STEP;
}

static int32_t steal_from_any(StepExecutor *ex, Worker *thief, int kind) {
    for (int i = 1; i < ex->worker_count; i++) {
        int32_t step = steal(&ex->workers[(thief->number + i) % ex->worker_count].ready[kind]);
        if (step != NO_STEP) return step;
    }
    return NO_STEP;
}

static bool is_any_ready(StepExecutor *ex, int kind) {
    for (int i = 0; i < ex->worker_count; i++) {
        Deque *deque = &ex->workers[i].ready[kind];
        if (deque->top < deque->bottom) return true;
    }
    return false;
}

/* Sleeping and waking */

static bool is_python_free(StepExecutor *ex) {
    return ex->has_python && peek(ex->python_free_at) <= now_ns();
}

static bool has_work(StepExecutor *ex) {
    bool is_ready = is_any_ready(ex, NATIVE) || (is_python_free(ex) && is_any_ready(ex, PYTHON));
    return is_ready && (ex->gate & OPEN);
}

static bool must_yield(StepExecutor *ex, Worker *worker) {
    if (!(ex->signals & WANTED)) return false;
    return !(ex->gate & OPEN) || now_ns() - worker->turn_start >= TURN_NS;
}

/* A woken worker counts as spinning at once, so that one step does not wake several. */
static void wake(StepExecutor *ex, bool all) {
    pthread_mutex_lock(&ex->mutex);
    int count = all || !ex->sleepers ? ex->sleepers : 1;
    ex->wake_ups += count;
    ex->spinners += count;
    ex->sleepers -= count;
    pthread_mutex_unlock(&ex->mutex);
    if (all) pthread_cond_broadcast(&ex->wake_up);
    else pthread_cond_signal(&ex->wake_up);
}

static inline void wake_if_work(StepExecutor *ex) {
    if (ex->sleepers && !ex->spinners && has_work(ex)) wake(ex, false);
}

static void wake_all(StepExecutor *ex) {
    if (ex->sleepers) wake(ex, true);
}

static void sleep_once(StepExecutor *ex) {
    pthread_mutex_lock(&ex->mutex);
    ex->sleepers++;
    ex->spinners--;
    if ((ex->gate & OPEN) && !has_work(ex)) {
        /* Nobody announces that a Python step has become long, or that a turn is over. */
        if (ex->has_python || (ex->signals & WANTED)) {
            struct timespec until;
            timespec_get(&until, TIME_UTC);
            until.tv_nsec += NAP_NS;
            until.tv_sec += until.tv_nsec / 1000000000;
            until.tv_nsec %= 1000000000;
            pthread_cond_timedwait(&ex->wake_up, &ex->mutex, &until);
        } else {
            pthread_cond_wait(&ex->wake_up, &ex->mutex);
        }
    }
    if (ex->wake_ups) {
        ex->wake_ups--;
    } else {
        ex->spinners++;
        ex->sleepers--;
    }
    pthread_mutex_unlock(&ex->mutex);
}

static int64_t pause_until(int64_t deadline, int64_t idle_since) {
    int64_t now;
    do {
        now = now_ns();
        if (now - idle_since > POLITE_NS) sched_yield();
    } while (now < deadline);
    return now;
}

/* A worker's patience is how long it pauses between looks for work. Looking at a deque slows its
 * owner, so the patience grows for as long as the worker finds only tiny steps. */
static void adjust_patience(Worker *worker, int64_t now) {
    bool were_tiny = now - worker->busy_since < (worker->steps_since + 1) * TINY_STEP_NS;
    worker->patience = were_tiny ? 2 * worker->patience + TINY_STEP_NS : 0;
    if (worker->patience > MOST_PATIENCE_NS) worker->patience = MOST_PATIENCE_NS;
}

/* Wait until there may be work, or return false if the worker should go back to its pool. When a
 * run is over, the worker waits a little for the next one. */
static bool wait_for_work(StepExecutor *ex, Worker *worker) {
    /* A worker with a step of its own would not steal, so waking must not be left to it. */
    Deque *own = &worker->ready[NATIVE];
    if (peek(own->top) < peek(own->bottom) && (ex->gate & OPEN)) return true;
    int64_t idle_since = now_ns(), now = idle_since;
    bool has_slept = false, should_look;
    adjust_patience(worker, now);
    ex->spinners++;
    for (;;) {
        /* Looking for work slows a worker that is running Python steps, so look less often. */
        int64_t interval = ex->has_python && peek(ex->python_free_at) ? LONG_PYTHON_NS / 4 : 0;
        now = pause_until(now + (interval > worker->patience ? interval : worker->patience),
                          idle_since);
        should_look = has_work(ex) || ex->gate == UNREPORTED;
        if (should_look || must_yield(ex, worker)) break;
        if (!(ex->gate & OPEN)) {
            if (has_slept) idle_since = now;
            has_slept = false;
            if (now - idle_since > SPIN_NS) break;
        } else if (now - idle_since > SPIN_NS) {
            sleep_once(ex);
            has_slept = true;
        }
    }
    ex->spinners--;
    worker->busy_since = now;
    worker->steps_since = 0;
    return should_look;
}

/* Running steps */

static bool enter(StepExecutor *ex) {
    int gate = ex->gate;
    while ((gate & OPEN) && !atomic_compare_exchange_weak(&ex->gate, &gate, gate + 1)) {}
    return gate & OPEN;
}

/* Let no further step start. Any thread may call this during a run. */
static void executor_stop(StepExecutor *ex) {
    ex->signals |= STOPPED;
    ex->gate &= ~OPEN;
    wake_all(ex);
}

/* Return true, to one caller only, once the run is over. */
static bool executor_claim_end(StepExecutor *ex) {
    int ended = UNREPORTED;
    return ex->gate == ended && atomic_compare_exchange_strong(&ex->gate, &ended, 0);
}

static void log_step(StepExecutor *ex, Worker *worker, int32_t index) {
    int64_t place = ex->logged++;
    if (place < ex->log_size) {
        ex->log[place] = (LogEntry) {
            ex->steps[index].repeat, index, worker->thread, worker->step_start, now_ns()};
    }
}

/* Release the step's successors. The first of the same kind becomes the worker's next step. */
static inline void complete(StepExecutor *ex, Worker *worker, Step *step) {
    bool is_last = step->repeat++ == ex->last_repeat, has_pushed = false;
    int32_t count = is_last ? step->same_repeat : step->all_repeats, next = NO_STEP;
    poke(step->counter, step->later_count);
    for (int32_t i = 0; i < count; i++) {
        int32_t index = step->successors[i];
        Step *successor = &ex->steps[index];
        /* The last predecessor needs no atomic write, as nobody else can touch the counter. */
        if (atomic_load_explicit(&successor->counter, memory_order_acquire) != 1
            && atomic_fetch_sub_explicit(&successor->counter, 1, memory_order_acq_rel) != 1) continue;
        if (next == NO_STEP && successor->kind == step->kind) {
            next = index;
        } else {
            push(&worker->ready[successor->kind], index);
            has_pushed |= successor->kind == NATIVE;
        }
    }
    worker->next = next;
    worker->steps_since++;
    worker->steps_run++;
    if (has_pushed) wake_if_work(ex);
    if (is_last && !count && !--ex->unfinished_sinks) executor_stop(ex);
}

static void put_back(StepExecutor *ex, Worker *worker) {
    if (worker->next != NO_STEP) push(&worker->ready[ex->steps[worker->next].kind], worker->next);
    worker->next = NO_STEP;
}

static int32_t take(StepExecutor *ex, Worker *worker, int kind) {
    int32_t step = pop(&worker->ready[kind]);
    if (step == NO_STEP && (step = steal_from_any(ex, worker, kind)) != NO_STEP) wake_if_work(ex);
    return step;
}

static inline bool must_be_fair(Worker *worker) { return (worker->steps_run + 1) % FAIR_STEPS == 0; }

/* Take a step that has waited long. Otherwise, steps that keep releasing each other could run all
 * their repeats before another step begins. */
static void take_oldest(StepExecutor *ex, Worker *worker) {
    int64_t round = worker->steps_run / FAIR_STEPS;
    int kind = round % 2;
    if (kind == PYTHON && !is_python_free(ex)) return;
    int32_t step = steal(&ex->workers[round / 2 % ex->worker_count].ready[kind]);
    if (step == NO_STEP) return;
    put_back(ex, worker);
    worker->next = step;
    wake_if_work(ex);
}

static inline bool may_go_on(StepExecutor *ex, Worker *worker) {
    int signals = peek(ex->signals);
    return !signals || !((signals & STOPPED) || must_yield(ex, worker));
}

static void start_python_step(StepExecutor *ex, Worker *worker, int64_t now) {
    bool was_long = ex->steps[worker->next].was_long;
    worker->step_start = now;
    worker->has_python_role = true;
    poke(ex->python_free_at, was_long ? 0 : now + LONG_PYTHON_NS);
    if (was_long) wake_if_work(ex);
}

static int run_steps(StepExecutor *ex, Worker *worker) {
    if (worker->has_python_role) poke(ex->python_free_at, 0);
    worker->has_python_role = false;
    while (may_go_on(ex, worker)) {
        if (must_be_fair(worker)) take_oldest(ex, worker);
        if (worker->next == NO_STEP) worker->next = take(ex, worker, NATIVE);
        if (worker->next == NO_STEP && is_python_free(ex)) worker->next = take(ex, worker, PYTHON);
        if (worker->next == NO_STEP) break;
        Step *step = &ex->steps[worker->next];
        if (step->kind == PYTHON) {
            start_python_step(ex, worker, now_ns());
            return PYTHON_STEP;
        }
        if (step->function) {
            if (ex->log) worker->step_start = now_ns();
            worker->result = step->function(step->args);
            if (worker->result) executor_stop(ex);
            if (ex->log) log_step(ex, worker, worker->next);
            if (worker->result) return STEP_FAILED;
        }
        complete(ex, worker, step);
    }
    return TURN_IS_OVER;
}

static void leave(StepExecutor *ex, Worker *worker) {
    /* The step may have failed, and a worker that has not yet seen the stop would run it again. */
    if (peek(ex->signals) & STOPPED) worker->next = NO_STEP;
    put_back(ex, worker);
    worker->is_inside = false;
    ex->gate--;
}

/* The worker that ends a run often starts a run of another graph, and holds the GIL meanwhile. The
 * other workers spin until this time, as they would otherwise sleep on the GIL and come late. */
static _Atomic int64_t handover_until;

static void wait_for_handover(void) {
    while (now_ns() < peek(handover_until)) sched_yield();
}

/* Functions that workers call */

static Worker *executor_start_turn(StepExecutor *ex, int32_t number, int64_t thread) {
    Worker *worker = &ex->workers[number];
    worker->thread = thread;
    worker->turn_start = worker->busy_since = now_ns();
    worker->steps_since = 0;
    return worker;
}

/* Run native steps until the caller is needed, and return why. After PYTHON_STEP or STEP_FAILED,
 * `worker->next` is the step concerned, and the caller must deal with it and call this again. */
static int executor_work(StepExecutor *ex, Worker *worker) {
    if (peek(handover_until)) poke(handover_until, 0);
    do {
        if (worker->is_inside || (worker->is_inside = enter(ex))) {
            int status = run_steps(ex, worker);
            if (status != TURN_IS_OVER) return status;
            leave(ex, worker);
        }
        if (executor_claim_end(ex)) {
            poke(handover_until, now_ns() + HANDOVER_NS);
            return RUN_IS_OVER;
        }
    } while (!must_yield(ex, worker) && wait_for_work(ex, worker));
    wake_if_work(ex);
    wait_for_handover();
    return TURN_IS_OVER;
}

/* Return whether `worker->next` is another Python step to run. This never waits. */
static bool executor_end_python_step(StepExecutor *ex, Worker *worker, bool has_succeeded) {
    Step *step = &ex->steps[worker->next];
    if (ex->log) log_step(ex, worker, worker->next);
    if (!has_succeeded) return false;
    int64_t now = now_ns();
    step->was_long = now - worker->step_start > LONG_PYTHON_NS;
    complete(ex, worker, step);
    if (!may_go_on(ex, worker) || must_be_fair(worker)) return false;
    if (worker->next == NO_STEP) worker->next = take(ex, worker, PYTHON);
    if (worker->next == NO_STEP) return false;
    start_python_step(ex, worker, ex->log ? now_ns() : now);
    return true;
}

/* Functions that the executor's owner calls */

/* Prepare a run, once the previous one is over. `log` may be null. */
static void executor_reset(StepExecutor *ex, int64_t repeats, LogEntry *log, int64_t log_size) {
    ex->last_repeat = repeats - 1;
    ex->log = log;
    ex->log_size = log_size;
    poke(ex->logged, 0);
    poke(ex->unfinished_sinks, ex->sink_count);
    for (Step *step = ex->steps; step < ex->steps + ex->step_count; step++) {
        step->repeat = 0;
        poke(step->counter, step->first_count);
    }
    for (int i = 0; i < ex->worker_count; i++) {
        for (int kind = NATIVE; kind <= PYTHON; kind++) {
            while (pop(&ex->workers[i].ready[kind]) != NO_STEP) {}
        }
    }
    /* Neighbouring steps tend to share memory, so each worker starts with a block of them. */
    for (int64_t i = ex->root_count - 1; i >= 0; i--) {
        Worker *worker = &ex->workers[i * ex->worker_count / ex->root_count];
        push(&worker->ready[ex->steps[ex->roots[i]].kind], ex->roots[i]);
    }
}

static void executor_open(StepExecutor *ex) {
    ex->signals &= ~STOPPED;
    ex->gate = OPEN | UNREPORTED;
}

/* Say whether the pool has other work for this graph's workers. */
static void executor_set_wanted(StepExecutor *ex, bool is_wanted) {
    if (is_wanted == !!(peek(ex->signals) & WANTED)) return;
    ex->signals ^= WANTED;
    /* A worker that `sleepers` no longer counts may sleep on, if a later nap takes its signal. */
    if (is_wanted) wake(ex, true);
}

static inline bool executor_is_open(StepExecutor *ex) { return ex->gate & OPEN; }
static inline bool executor_is_complete(StepExecutor *ex) { return !ex->unfinished_sinks; }
static inline int64_t executor_logged(StepExecutor *ex) { return ex->logged; }
static inline int64_t executor_repeat(StepExecutor *ex, int32_t step) {
    return ex->steps[step].repeat;
}

static void *new_zeroed(size_t count, size_t size) {
    void *memory = aligned_alloc(CACHE_LINE, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

static void executor_free(StepExecutor *ex) {
    if (!ex) return;
    if (ex->workers) free(ex->workers[0].ready[0].items);
    pthread_cond_destroy(&ex->wake_up);
    pthread_mutex_destroy(&ex->mutex);
    free(ex->workers);
    free(ex->roots);
    free(ex->steps);
    free(ex);
}

/* `calls` has each step's function and arguments. Step i's successors in the same repeat start at
 * `successors[offsets[2 * i]]`, and those in the next at `successors[offsets[2 * i + 1]]`.
 * `successors` must outlive the executor. There must be a step and a worker. */
static StepExecutor *executor_new(int32_t steps, const uint64_t *calls, const int64_t *offsets,
                                  const int32_t *successors, int32_t workers) {
    StepExecutor *ex = new_zeroed(1, sizeof *ex);
    if (!ex) return NULL;
    pthread_mutex_init(&ex->mutex, NULL);
    pthread_cond_init(&ex->wake_up, NULL);
    int64_t capacity = CACHE_LINE;
    while (capacity <= steps) capacity *= 2;
    ex->step_count = steps;
    ex->worker_count = workers;
    ex->steps = new_zeroed(steps, sizeof(Step));
    ex->roots = malloc(steps * sizeof(int32_t));
    ex->workers = new_zeroed(workers, sizeof(Worker));
    _Atomic int32_t *items = ex->workers ? calloc(2 * workers * capacity, sizeof *items) : NULL;
    for (int i = 0; items && i < 2 * workers; i++) {
        Worker *worker = &ex->workers[i / 2];
        worker->number = i / 2;
        worker->next = NO_STEP;
        worker->ready[i % 2].items = items + i * capacity;
        worker->ready[i % 2].mask = capacity - 1;
    }
    if (!ex->steps || !ex->roots || !items) {
        executor_free(ex);
        return NULL;
    }
    for (int64_t i = 0; i < steps; i++) {
        Step *step = &ex->steps[i];
        step->kind = calls[2 * i] == PYTHON_FUNCTION ? PYTHON : NATIVE;
        step->function = (Function) (uintptr_t) calls[2 * i];
        step->args = (void **) (uintptr_t) calls[2 * i + 1];
        step->successors = successors + offsets[2 * i];
        step->same_repeat = offsets[2 * i + 1] - offsets[2 * i];
        step->all_repeats = offsets[2 * i + 2] - offsets[2 * i];
        for (int32_t j = 0; j < step->all_repeats; j++) {
            ex->steps[step->successors[j]].first_count += j < step->same_repeat;
            ex->steps[step->successors[j]].later_count++;
        }
        ex->has_python |= step->kind == PYTHON;
        ex->sink_count += !step->same_repeat;
    }
    for (int32_t i = 0; i < steps; i++) {
        if (!ex->steps[i].first_count) ex->roots[ex->root_count++] = i;
    }
    return ex;
}
