cdef extern from "gil_sampler.c":
    void sampler_add_user()
    void sampler_remove_user()
    long long sampler_samples()
    long long sampler_held()
    long long sampler_recording()
    void sampler_set_recording(bint)

cpdef start_sampling()
cpdef stop_sampling()
cpdef long long samples_taken() noexcept
cpdef long long samples_held() noexcept
cpdef long long samples_recording() noexcept
cpdef void set_recording(bint is_recording) noexcept
