"""Who gossips with whom.

Every graph here is symmetric and regular. So its Metropolis weights are all equal: one over the
number of neighbours plus one.
"""

from collections.abc import Callable, Iterable

from hpcnn.parallel.grid.shape import GridShape


def _torus(rank: int, size: int) -> Iterable[int]:
    columns = GridShape.squarest(size).width
    row, column = divmod(rank, columns)
    for way in (-1, 1):
        yield rank + way * columns
        yield row * columns + (column + way) % columns


def _exponential(rank: int, size: int) -> Iterable[int]:
    hops = (1 << power for power in range((size // 2).bit_length()))
    return (rank + way * hop for hop in hops for way in (-1, 1))


TOPOLOGIES: dict[str, Callable[[int, int], Iterable[int]]] = {
    "ring": lambda rank, size: (rank - 1, rank + 1),
    "torus": _torus,
    "exponential": _exponential,
    "complete": lambda rank, size: range(size),
}


def neighbours(topology: str, rank: int, size: int) -> list[int]:
    """Each once, and never the rank itself: on a ring of two there is one neighbour."""
    return sorted({other % size for other in TOPOLOGIES[topology](rank, size)} - {rank})
