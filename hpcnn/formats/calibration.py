"""What a model file keeps of the errors on the validation rows."""

from dataclasses import dataclass

from hpcnn.kernels import Array


@dataclass(frozen=True)
class Calibration:
    """Some of each target's absolute errors, in the scaled units that the network learned."""

    ranks: list[int]  # of those errors among all, from 1. The last is the number of rows
    errors: Array  # [ranks, targets]
    # An ensemble's errors are over its members' standard deviation plus this: [1, targets].
    floors: Array | None = None
