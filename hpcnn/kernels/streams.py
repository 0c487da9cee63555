"""Every use of randomness has its own stream, a function of the seed and of what it is for."""

from enum import IntEnum

from hpcnn.kernels import cpu


class Stream(IntEnum):
    """The values are part of what a seed means, so they never change."""

    SYNTHETIC = 0
    SPLIT = 1
    WEIGHTS = 2
    ORDER = 3
    STEP = 4
    CORRUPTION = 5
    IMPORTANCE = 6
    TRIAL = 7
    FUTURE = 8

    def key(self, seed: int, index: int = 0) -> int:
        return cpu.derive_key(cpu.derive_key(seed, self), index)
