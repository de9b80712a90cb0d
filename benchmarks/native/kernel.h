// The one kernel that depengine, Taskflow and OpenMP all run.

#include <stdint.h>

// The words in a cell. Only the first is used, and the rest keep cells off each other's cache lines.
enum { CELL = 16 };

// Mixes three adjacent cells into `out`, so that a task that runs out of order changes the result.
void mix(const uint64_t *cells, uint64_t *out, int64_t rounds);
