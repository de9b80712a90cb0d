/* Drives executor.c as the engine does, on random graphs. `make test-tsan` runs it.
 *
 * Steps change plain memory, so ThreadSanitizer reports any pair that the executor fails to order.
 * The result of each complete run is also held against running the steps in order.
 */

#include <assert.h>
#include <stdio.h>

#include "executor.c"

enum { MOST_STEPS = 60, MOST_WORKERS = 8, CELLS = 24, GRAPHS = 150, RUNS = 25, LOG_SIZE = 100 };

typedef struct {
    int source, target, delay_ns;
    bool is_python;
} Call;

static Call calls[MOST_STEPS];
static uint64_t cells[CELLS];
static int failing_step, failures;
static StepExecutor *executor;

/* These stand for the engine's lock and its pool. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_over, is_closing;

static void apply(const Call *call, uint64_t *memory) {
    memory[call->target] = memory[call->target] * 3 + memory[call->source] + 1;
}

static int run_call(void **args) {
    const Call *call = (const Call *) args;
    for (int64_t end = now_ns() + call->delay_ns; call->delay_ns && now_ns() < end;) {}
    apply(call, cells);
    if (call - calls == failing_step) assert(!failures++);
    return call - calls == failing_step;
}

static int take_turn(int seat) {
    Worker *worker = executor_start_turn(executor, seat, seat);
    for (;;) {
        int status = executor_work(executor, worker);
        if (status == TURN_IS_OVER || status == RUN_IS_OVER) return status;
        for (bool has_more = status == PYTHON_STEP; has_more;) {
            bool has_failed = run_call((void **) &calls[worker->next]);
            if (has_failed) executor_stop(executor);
            has_more = executor_end_python_step(executor, worker, !has_failed);
        }
    }
}

static void *serve(void *seat) {
    pthread_mutex_lock(&lock);
    while (!is_closing) {
        if (!executor_is_open(executor)) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        pthread_mutex_unlock(&lock);
        int status = take_turn((intptr_t) seat);
        pthread_mutex_lock(&lock);
        if (status == RUN_IS_OVER) {
            assert(!is_over);
            is_over = true;
            pthread_cond_broadcast(&changed);
        }
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static bool conflict(const Call *a, const Call *b) {
    return a->target == b->target || a->target == b->source || a->source == b->target;
}

static void run_once(int steps) {
    static LogEntry log[LOG_SIZE];
    uint64_t expected[CELLS];
    int repeats = 1 + rand() % 12;
    bool is_cancelled = rand() % 6 == 0, is_logged = rand() % 3 == 0;
    failing_step = rand() % 6 ? -1 : rand() % steps;
    failures = 0;
    memcpy(expected, cells, sizeof cells);
    for (int i = 0; i < repeats * steps; i++) apply(&calls[i % steps], expected);

    executor_reset(executor, repeats, is_logged ? log : NULL, LOG_SIZE);
    pthread_mutex_lock(&lock);
    is_over = false;
    executor_open(executor);
    pthread_cond_broadcast(&changed);
    for (int i = rand() % 4; i > 0 && !is_over; i--) {
        pthread_mutex_unlock(&lock);
        sched_yield();
        pthread_mutex_lock(&lock);
        executor_set_wanted(executor, rand() % 2);
    }
    if (is_cancelled && !is_over) {
        executor_stop(executor);
        is_over = executor_claim_end(executor);
    }
    while (!is_over) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);

    bool is_complete = executor_is_complete(executor);
    assert(failing_step < 0 ? is_complete || is_cancelled : !is_complete);
    assert(!is_complete || !memcmp(expected, cells, sizeof cells));
    assert(!is_complete || !is_logged || executor_logged(executor) == repeats * steps);
}

static void run_graph(void) {
    static uint64_t functions[2 * MOST_STEPS];
    static int64_t offsets[2 * MOST_STEPS + 1];
    static int32_t successors[MOST_STEPS * MOST_STEPS];
    int steps = 1 + rand() % MOST_STEPS, workers = 1 + rand() % MOST_WORKERS, count = 0;
    int used_cells = 1 + rand() % CELLS, python_share = rand() % 3, slow_share = rand() % 4;
    for (int i = 0; i < steps; i++) {
        int delay_ns = rand() % 40 < slow_share ? rand() % (2 * SPIN_NS) : 0;
        calls[i] = (Call) {rand() % used_cells, rand() % used_cells, delay_ns, rand() % 2 < python_share};
        functions[2 * i] = calls[i].is_python ? PYTHON_FUNCTION : (uintptr_t) run_call;
        functions[2 * i + 1] = (uintptr_t) &calls[i];
    }
    for (int i = 0; i < steps; i++) {
        for (int j = i + 1; j < steps; j++) {
            if (conflict(&calls[i], &calls[j])) successors[count++] = j;
        }
        offsets[2 * i + 1] = count;
        for (int j = 0; j <= i; j++) {
            if (conflict(&calls[i], &calls[j])) successors[count++] = j;
        }
        offsets[2 * i + 2] = count;
    }

    executor = executor_new(steps, functions, offsets, successors, workers);
    pthread_t threads[MOST_WORKERS];
    is_closing = false;
    for (intptr_t i = 0; i < workers; i++) pthread_create(&threads[i], NULL, serve, (void *) i);
    for (int i = 0; i < RUNS; i++) run_once(steps);
    pthread_mutex_lock(&lock);
    is_closing = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < workers; i++) pthread_join(threads[i], NULL);
    executor_free(executor);
}

int main(void) {
    for (int seed = 0; seed < GRAPHS; seed++) {
        srand(seed);
        run_graph();
    }
    printf("%d runs of %d graphs passed\n", GRAPHS * RUNS, GRAPHS);
}
