"""The root leads, and the other ranks do the shares of work that it hands them."""

from collections.abc import Callable
from typing import TypeVar

from hpcnn.parallel.world import World

Share = TypeVar("Share")
Result = TypeVar("Result")
T = TypeVar("T")
Spread = Callable[[list[Share]], list[Result]]
"""From a share for each rank to their results."""


def with_helpers(
    world: World, work: Callable[[Share], Result], lead: Callable[[Spread[Share, Result]], T]
) -> T:
    def spread(shares: list[Share]) -> list[Result]:
        return [work(shares[0])] if world.size == 1 else world.gather(work(world.scatter(shares)))

    def lead_and_dismiss() -> T:
        try:
            return lead(spread)
        finally:
            world.scatter([None] * world.size)

    share: Share | None
    while not world.is_root and (share := world.scatter(None)) is not None:
        world.gather(work(share))
    return world.on_root(lead_and_dismiss)
