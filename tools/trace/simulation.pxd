cimport cython

@cython.locals(
    cause="long long[:]", blockers="long long[:]", free=list, queues=list, queue=list, events=list,
    touched=list, now=double, node="long long", last="long long", edge="long long",
    successor="long long", pool="long long", left="long long", fresh=list, rank="long long",
)
cpdef tuple simulate(
    const double[:] lengths, const long long[:] pools, const long long[:] ranks,
    const long long[:] ranked, const long long[:] first_edge, const long long[:] successors,
    predecessor_counts, list capacities,
)
