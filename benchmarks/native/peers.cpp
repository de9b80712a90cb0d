// Times a stencil in a plain loop, on Taskflow or as OpenMP tasks.
// Prints the seconds, and then the cells of the last row.

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include <taskflow/taskflow.hpp>

extern "C" {
#include "kernel.h"
}

namespace {

constexpr int MAX_WIDTH = 8;

// Rows take turns in two buffers, each with a fixed cell at either end.
alignas(CELL * sizeof(uint64_t)) uint64_t grid[2][MAX_WIDTH + 2][CELL];

struct Stencil {
    int workers, width, rows, runs;
    int64_t rounds;
};

uint64_t *source(int row, int cell) { return grid[row % 2][cell]; }
uint64_t *target(int row, int cell) { return grid[1 - row % 2][cell + 1]; }

// One run comes before the clock starts, so that the threads exist and the caches are warm.
double seconds_of(const Stencil &stencil, auto run) {
    run(1);
    auto start = std::chrono::steady_clock::now();
    run(stencil.runs);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double time_loop(const Stencil &stencil) {
    return seconds_of(stencil, [&](int runs) {
        for (int row = 0; row < runs * stencil.rows; row++)
            for (int cell = 0; cell < stencil.width; cell++)
                mix(source(row, cell), target(row, cell), stencil.rounds);
    });
}

// It is given only the edges from the row before, since they imply all the others.
double time_taskflow(const Stencil &stencil) {
    tf::Executor executor(stencil.workers);
    tf::Taskflow graph;
    std::vector<tf::Task> before;
    for (int row = 0; row < stencil.rows; row++) {
        std::vector<tf::Task> tasks;
        for (int cell = 0; cell < stencil.width; cell++) {
            tasks.push_back(graph.emplace(
                [in = source(row, cell), out = target(row, cell), rounds = stencil.rounds] {
                    mix(in, out, rounds);
                }));
            for (int near = cell - 1; near <= cell + 1; near++)
                if (near >= 0 && near < std::ssize(before)) before[near].precede(tasks.back());
        }
        before = std::move(tasks);
    }
    return seconds_of(stencil, [&](int runs) { executor.run_n(graph, runs).wait(); });
}

// OpenMP cannot keep a graph, so it makes its tasks anew in each run.
double time_openmp(const Stencil &stencil) {
    return seconds_of(stencil, [&](int runs) {
#pragma omp parallel num_threads(stencil.workers)
#pragma omp single
        for (int run = 0; run < runs; run++) {
            for (int row = 0; row < stencil.rows; row++)
                for (int cell = 0; cell < stencil.width; cell++) {
                    uint64_t *in = source(row, cell), *out = target(row, cell);
#pragma omp task depend(in : in[0], in[CELL], in[2 * CELL]) depend(out : out[0])
                    mix(in, out, stencil.rounds);
                }
            // Otherwise the readers of the fixed cells pile up, and each task costs more.
#pragma omp taskwait
        }
    });
}

}  // namespace

int main(int argc, char **argv) {
    if (argc != 7) {
        std::cerr << "usage: peers loop|taskflow|openmp WORKERS WIDTH ROWS RUNS ROUNDS\n";
        return 2;
    }
    std::string peer = argv[1];
    auto number = [&](int index) { return std::stoi(argv[index]); };
    Stencil stencil{number(2), number(3), number(4), number(5), number(6)};
    if (stencil.width > MAX_WIDTH || stencil.rows % 2) {
        std::cerr << "WIDTH must be at most " << MAX_WIDTH << ", and ROWS must be even\n";
        return 2;
    }
    auto time = peer == "taskflow" ? time_taskflow : peer == "openmp" ? time_openmp : time_loop;
    std::cout << time(stencil);
    for (int cell = 1; cell <= stencil.width; cell++) std::cout << ' ' << grid[0][cell][0];
    std::cout << '\n';
}
