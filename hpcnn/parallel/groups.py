"""Groups of ranks that each do their own work, and end together."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from hpcnn.errors import Failure
from hpcnn.parallel.supervisor import failing_together
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World

T = TypeVar("T")


def _worst(a: Failure | None, b: Failure | None) -> Failure | None:
    return min(filter(None, (a, b)), key=lambda failure: failure.status, default=None)


def in_groups(
    world: World, number: int | None, watchdog: Watchdog, work: Callable[[World], T]
) -> T | None:
    """The result of this rank's group. A rank with no number rests, and takes no core meanwhile.

    Groups that have finished, or failed, wait for the others to finish or to save.
    """
    result, failure = None, None
    with world.split(0 if number is None else number + 1) as group:
        if number is not None:
            with (
                watchdog.within(group),
                world.being_waited_for() if group.is_root else nullcontext(),
            ):
                try:
                    with failing_together(group):
                        result = work(group)
                except Failure as error:
                    failure = error
    with watchdog.resting():
        world.patient_barrier()
    if found := world.combine(failure, _worst):
        raise found
    return result
