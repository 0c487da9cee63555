cdef object poller = None


cdef void call_poller() noexcept with gil:
    poller()


def poll_with(function):
    global poller
    poller = function
    hp_set_poller(NULL if function is None else &call_poller)


def set_crowded(bint is_crowded):
    hp_set_crowded(is_crowded)


cdef hp_counter *counter_in(array) except NULL:
    return <hp_counter *>memory(array, cnp.NPY_UINT32, 2)


def arrive(counter not None, uint64_t target):
    hp_arrive(counter_in(counter), <uint32_t>target)


def await_count(counter not None, uint64_t target):
    cdef hp_counter *shared = counter_in(counter)
    cdef bint is_reached
    with nogil:
        is_reached = hp_await(shared, <uint32_t>target)
    return is_reached


def take_ticket(counter not None, int64_t limit):
    return hp_take_ticket(<int64_t *>memory(counter, cnp.NPY_INT64, 1), limit)
