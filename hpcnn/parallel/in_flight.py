"""Messages that travel while the kernels compute."""

from functools import partial

from hpcnn.kernels import cpu
from hpcnn.parallel.startup import MPI
from hpcnn.parallel.world import World

_all_requests: list[MPI.Request] = []


class InFlight:
    """MPI moves a message only while it is being called, so the kernels poll it meanwhile."""

    def __init__(self, world: World) -> None:
        self._traffic, self._requests = world.traffic, list[MPI.Request]()

    def add(self, payload: float, *requests: MPI.Request) -> None:
        """`payload` is the bytes that they send."""
        self._traffic.bytes += payload
        self._requests += requests
        _all_requests.extend(requests)
        cpu.poll_with(partial(MPI.Request.Testall, _all_requests))

    def has_arrived(self) -> bool:
        return MPI.Request.Testall(self._requests)

    def wait(self) -> None:
        if self._requests:
            with self._traffic.sending():
                MPI.Request.Waitall(self._requests)
            self._requests.clear()
            _all_requests[:] = filter(None, _all_requests)
            if not _all_requests:
                cpu.poll_with(None)
