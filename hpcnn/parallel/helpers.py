"""The root leads, and the other ranks do the shares of work that it hands them."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from hpcnn.parallel.world import World, attempt
from hpcnn.system import heartbeat

Share = TypeVar("Share")
Result = TypeVar("Result")
T = TypeVar("T")
Spread = Callable[[list[Share]], list[Result]]
"""From a share for each rank to their results."""


def with_helpers(
    world: World, work: Callable[[Share], Result], lead: Callable[[Spread[Share, Result]], T]
) -> T:
    def together(share: Share) -> list[Result | Exception]:
        heartbeat.beat()
        return world.gather(attempt(partial(work, share)))

    def spread(shares: list[Share]) -> list[Result]:
        if world.size == 1:
            return [work(shares[0])]
        results = together(world.scatter(shares))
        if failure := next((each for each in results if isinstance(each, Exception)), None):
            raise failure
        return cast(list[Result], results)

    def lead_and_dismiss() -> T:
        try:
            return lead(spread)
        finally:
            world.scatter([None] * world.size)

    share: Share | None
    while not world.is_root and (share := world.scatter(None)) is not None:
        together(share)
    return world.on_root(lead_and_dismiss)
