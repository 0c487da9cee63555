"""Where the blocks and panels of Cannon's product lie. Arithmetic only, for any number of ranks."""

import math
from typing import Any, NamedTuple

from hpcnn.system.arithmetic import block_range

Ranks = Any  # one number, or an array with one for each rank


class GridShape(NamedTuple):
    """Ranks are numbered along the rows. An `axis` is that along which columns are split."""

    rows: int
    width: int

    @staticmethod
    def squarest(ranks: int) -> "GridShape":
        rows = max(p for p in range(1, math.isqrt(ranks) + 1) if ranks % p == 0)
        return GridShape(rows, ranks // rows)

    @staticmethod
    def within(ranks: int) -> "list[GridShape]":
        """All those whose size divides this number, the smallest first."""
        divisors = [d for d in range(1, ranks + 1) if ranks % d == 0]
        return [GridShape(p, size // p) for size in divisors for p in divisors if size % p == 0]

    @property
    def panels(self) -> int:
        return math.lcm(*self)

    def coords(self, rank: Ranks) -> tuple[Ranks, Ranks]:
        return rank // self.width, rank % self.width

    def window(self, axis: int) -> int:
        """The panels that a rank holds of a matrix."""
        return self.panels // self[1 - axis]

    def columns(self, width: int, axis: int, rank: int) -> range:
        return block_range(width, self[axis], self.coords(rank)[axis])

    def first_panel(self, phase: int, rank: Ranks) -> Ranks:
        i, j = self.coords(rank)
        return (i * self.window(1) + j * self.window(0) + phase) % self.panels

    def result_phase(self, phase: int, axis: int) -> int:
        """Of a product, from that of its left operand."""
        return (phase - self.window(1 - axis)) % self.panels

    def holds_share(self, phase: int, axis: int, holder: Ranks, owner: Ranks) -> Ranks:
        """Whether one rank's window has the rows that are another's share of the batch."""
        panel = owner // (self.rows * self.width // self.panels)
        return (panel - self.first_panel(phase, holder)) % self.panels < self.window(axis)
