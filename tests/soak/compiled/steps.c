/* The kernel of the random graphs, and the oracle that runs their steps one after another.
 *
 * The two share only the arithmetic. The kernel finds its cells through the tensors that the engine
 * passes, and the oracle finds them through a table of offsets.
 */

#include <stdint.h>

typedef struct { uint64_t *data; int32_t device[2], ndim, dtype; int64_t *shape, *strides; } Tensor;
typedef struct { int64_t start, stride, length; } View;
typedef struct { View first, second, target; int64_t overwrites, takes_salt; } Step;

/* Each step has a record, which fills a cache line. `digest` sums up all that the step has read, so
 * a wrong order still shows after the cells have been overwritten. */
typedef struct { uint64_t digest, runs, moves, thread, delay, unused[3]; } Record;

static inline uint64_t mix(uint64_t state, uint64_t value) {
    state = (state ^ value) * 0x9E3779B97F4A7C15 + 1;
    return state ^ state >> 29;
}

static inline uint64_t read_tensor(uint64_t state, const Tensor *t) {
    for (int64_t i = 0; i < t->shape[0]; i++) state = mix(state, t->data[i * t->strides[0]]);
    return state;
}

/* The arguments are the record's address, a salt, two sources and the target. */
static inline int run(void **args, int overwrites) {
    static _Thread_local char this_thread __attribute__((tls_model("initial-exec")));
    Record *record = *(Record **) args[0];
    const Tensor *target = args[4];
    uint64_t state = read_tensor(mix(record->digest, *(int64_t *) args[1]), args[2]);
    for (uint64_t i = record->delay; i; i--) __asm__ volatile("" ::: "memory");
    state = read_tensor(state, args[3]);
    if (!overwrites) state = read_tensor(state, target);
    for (int64_t i = 0; i < target->shape[0]; i++) target->data[i * target->strides[0]] = state + i;
    record->digest = state;
    record->moves += record->runs++ && record->thread != (uintptr_t) &this_thread;
    record->thread = (uintptr_t) &this_thread;
    return 0;
}

int update(void **args) { return run(args, 0); }
int overwrite(void **args) { return run(args, 1); }

static inline uint64_t read_view(uint64_t state, const uint64_t *cells, View view) {
    for (int64_t i = 0; i < view.length; i++) state = mix(state, cells[view.start + i * view.stride]);
    return state;
}

void run_in_order(const Step *steps, int64_t count, int64_t times, int64_t salt, uint64_t *cells,
                  uint64_t *digests) {
    while (times--) {
        for (int64_t index = 0; index < count; index++) {
            const Step *step = &steps[index];
            uint64_t state = mix(digests[index], step->takes_salt ? salt : index);
            state = read_view(read_view(state, cells, step->first), cells, step->second);
            if (!step->overwrites) state = read_view(state, cells, step->target);
            for (int64_t i = 0; i < step->target.length; i++)
                cells[step->target.start + i * step->target.stride] = state + i;
            digests[index] = state;
        }
    }
}
