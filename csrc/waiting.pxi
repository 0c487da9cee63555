cdef object poller = None


cdef void call_poller() noexcept with gil:
    poller()


def poll_with(function):
    global poller
    poller = function
    hp_set_poller(NULL if function is None else &call_poller)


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


cdef extern from "Python.h":
    int PyGILState_Ensure() nogil
    void *PyGILState_GetThisThreadState() nogil
    void *PyEval_SaveThread() nogil


cdef void call_each(const void *calls, ptrdiff_t begin, ptrdiff_t end) noexcept nogil:
    if not PyGILState_GetThisThreadState():  # kept for good, since to make one takes a system call
        PyGILState_Ensure()
        PyEval_SaveThread()
    with gil:
        try:
            (<list>calls)[begin] = (<list>calls)[begin]()
        except BaseException as error:
            (<list>calls)[begin] = error


def side_by_side(functions):
    cdef list outcomes = list(functions)
    cdef Py_ssize_t count = len(outcomes)
    with nogil:
        hp_side_by_side(call_each, <void *>outcomes, count)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes
