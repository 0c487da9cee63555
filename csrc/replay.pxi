# A trace keeps kernels with copies of their arguments, to run them again without the interpreter.

cdef extern from *:
    "static _Thread_local void *hp_recording;"
    void *recording "hp_recording"  # the Trace that this thread's kernels go to

cdef extern from "Python.h":
    int PyGILState_Ensure() nogil
    void *PyGILState_GetThisThreadState() nogil
    void *PyEval_SaveThread() nogil


cdef struct Call:
    hp_task task  # NULL for a function of Python's, which `args` then is
    void *args
    ptrdiff_t items, grain  # with no grain, the task sees to its threads itself
    const uint64_t *keys[2]  # random keys, which change from step to step
    uint64_t *key_places[2]  # within the arguments


cdef struct Calls:
    Call *first
    ptrdiff_t count
    double loss
    bint has_failed
    void *trace


cdef class Trace:
    cdef Calls calls
    cdef list kept  # all that the calls point into
    cdef bint is_native  # whether the function being recorded does nothing but call `keep`
    cdef object error

    def __cinit__(self):
        self.kept, self.calls.trace = [], <void *>self

    def __dealloc__(self):
        PyMem_Free(self.calls.first)

    cdef Call *append(self, hp_task task, void *args, ptrdiff_t items, ptrdiff_t grain) except NULL:
        cdef Call *room = <Call *>PyMem_Realloc(self.calls.first, (self.calls.count + 1) * sizeof(Call))
        if not room:
            raise MemoryError("no room for a trace")
        cdef Call *call = &room[self.calls.count]
        memset(call, 0, sizeof(Call))
        call.task, call.args, call.items, call.grain = task, args, items, grain
        self.calls.first, self.calls.count = room, self.calls.count + 1
        return call

    def record(self, function, *arguments, **keywords):
        global recording
        cdef ptrdiff_t before = self.calls.count
        self.is_native = type(function) in (type(empty), Chain)
        recording = <void *>self if self.is_native else NULL
        try:
            result = function(*arguments, **keywords)
        finally:
            recording = NULL
        self.kept += [call := partial(function, *arguments, **keywords), result]
        if not self.is_native:
            self.calls.count = before
            self.append(NULL, <void *>call, 0, 0)
        return result


cdef void *lasting(const void *memory, size_t size) except? NULL:
    """Memory that lasts as long as the trace being recorded, with a copy of any that is given."""
    cdef cnp.ndarray copy = aligned_empty(size // 4 + 1, cnp.NPY_FLOAT32)
    (<Trace>recording).kept.append(copy)
    return memcpy(cnp.PyArray_DATA(copy), memory, size) if memory else cnp.PyArray_DATA(copy)


cdef int note(hp_task task, const void *args, size_t size, ptrdiff_t items, ptrdiff_t grain) except -1:
    if recording:
        (<Trace>recording).append(task, lasting(args, size), items, grain)
    return 0


cdef int note_key(int number, key, const void *args, const uint64_t *place) except -1:
    """A key that is an array is read anew whenever the call just noted runs."""
    cdef Call *call
    if recording and isinstance(key, cnp.ndarray):
        call = &(<Trace>recording).calls.first[(<Trace>recording).calls.count - 1]
        call.keys[number] = <uint64_t *>memory(key, cnp.NPY_UINT64, 1)
        call.key_places[number] = <uint64_t *>(<char *>call.args + (<char *>place - <char *>args))
    return 0


cdef inline void run(hp_task task, const void *args, ptrdiff_t items, ptrdiff_t item_size) noexcept:
    if recording:
        (<Trace>recording).is_native = False
    with nogil:
        hp_parallel(task, args, items, GRAIN // max(item_size, 1))


cdef int keep(hp_task task, const void *args, size_t size, ptrdiff_t items, ptrdiff_t item_size) except -1:
    """As `run`, for a binding that would do just the same if it were called again."""
    cdef ptrdiff_t grain = max(GRAIN // max(item_size, 1), 1)
    note(task, args, size, items, grain)
    with nogil:
        hp_parallel(task, args, items, grain)
    return 0


cdef void call_python(Calls *calls, void *function) noexcept nogil:
    if not PyGILState_GetThisThreadState():  # kept for good, since to make one takes a system call
        PyGILState_Ensure()
        PyEval_SaveThread()
        with gil:
            np.seterr(all="ignore")
    with gil:
        try:
            if isinstance(result := (<object>function)(), float):
                calls.loss = result
        except BaseException as error:
            calls.has_failed, (<Trace>calls.trace).error = True, error


cdef struct Replaying:
    Calls **traces
    char *lock


cdef void run_calls(const void *args, ptrdiff_t begin, ptrdiff_t end) noexcept nogil:
    cdef const Replaying *replaying = <const Replaying *>args
    cdef Calls *calls = replaying.traces[begin]
    cdef Call *call
    for number in range(calls.count):
        call = &calls.first[number]
        for key in range(2):
            if call.keys[key]:
                call.key_places[key][0] = call.keys[key][0]
        if call.grain:
            hp_parallel(call.task, call.args, call.items, call.grain)
        elif call.task:
            call.task(call.args, 0, call.items)
        else:
            hp_lock(replaying.lock)
            call_python(calls, call.args)
            hp_unlock(replaying.lock)
        if calls.has_failed:
            return


def replay(list traces):
    cdef Calls *each[1024]
    cdef Py_ssize_t count = len(traces)
    cdef char lock = 0  # taken before Python's own, on which a thread would go to sleep
    cdef double loss = 0
    cdef Replaying replaying
    replaying.traces, replaying.lock = &each[0], &lock
    if count > 1024:
        raise ValueError("too many traces")
    for number in range(count):
        each[number] = &(<Trace?>traces[number]).calls
        each[number].has_failed = False
    with nogil:
        hp_side_by_side(run_calls, &replaying, count)
    for number in range(count):
        if each[number].has_failed:
            raise (<Trace>traces[number]).error or MemoryError("no room to pack a matrix")
        loss += each[number].loss
    return loss


trace = Trace
