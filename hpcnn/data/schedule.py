"""Which rows each step trains on: a function of the seed and the step, whoever asks."""

from dataclasses import dataclass
from functools import cached_property

from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.system.arithmetic import ceil_div


@dataclass(frozen=True)
class Schedule:
    rows: int
    full_batch: int
    total_steps: int
    seed: int

    @cached_property
    def steps_per_epoch(self) -> int:
        return ceil_div(self.rows, self.full_batch)

    def epoch_end(self, step: int) -> int:
        """The first step after the epoch that holds this one."""
        return min((step // self.steps_per_epoch + 1) * self.steps_per_epoch, self.total_steps)

    def batch_size(self, step: int) -> int:
        return min(self.full_batch, self.rows - step % self.steps_per_epoch * self.full_batch)

    def indices(self, step: int, places: range) -> Array:
        """The rows at these places of a step's batch."""
        epoch, batch = divmod(step, self.steps_per_epoch)
        key, start = Stream.ORDER.key(self.seed, epoch), batch * self.full_batch
        return cpu.shuffled(key, self.rows, start + places.start, start + places.stop)
