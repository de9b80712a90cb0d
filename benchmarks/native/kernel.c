#include "kernel.h"

// A DLTensor starts with the address of its data, and nothing else of it is needed here.
typedef struct {
    void *data;
} Tensor;

void mix(const uint64_t *cells, uint64_t *out, int64_t rounds) {
    uint64_t value = 3 * cells[0] + 5 * cells[CELL] + 7 * cells[2 * CELL] + 1;
    // Each round needs the one before, so neither the compiler nor the processor can shorten this.
    for (int64_t round = 0; round < rounds; round++)
        value = (value ^ value >> 29) * 6364136223846793005u + 1;
    *out = value;
}

// The same with the signature of a de.Kernel.
int mix_step(void **args) {
    mix(((Tensor *)args[0])->data, ((Tensor *)args[1])->data, *(int64_t *)args[2]);
    return 0;
}
