"""Groups of ranks that each do their own work, and end together."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar, cast

from hpcnn.parallel.supervisor import failing_together
from hpcnn.parallel.watchdog import Watchdog
from hpcnn.parallel.world import World, attempt

T = TypeVar("T")


def _worst(a: Exception | None, b: Exception | None) -> Exception | None:
    return min(filter(None, (a, b)), key=lambda error: getattr(error, "status", 1), default=None)


def in_groups(
    world: World, number: int | None, watchdog: Watchdog, work: Callable[[World], T]
) -> T | None:
    """The result of this rank's group. A rank with no number rests, and takes no core meanwhile.

    Groups that have finished, or failed, wait for the others to finish or to save.
    """

    def work_together(group: World) -> T:
        waited_for = world.being_waited_for() if group.is_root else nullcontext()
        with watchdog.within(group), waited_for, failing_together(group):
            return work(group)

    with world.split(0 if number is None else number + 1) as group:
        outcome = None if number is None else attempt(partial(work_together, group))
    with watchdog.resting():
        world.patient_barrier()
    failure = outcome if isinstance(outcome, Exception) else None
    if worst := world.combine(failure, _worst):
        raise failure if failure and str(failure) == str(worst) else worst
    return cast("T | None", outcome)
