"""A long run of tokens, as windows in which each token is followed by its label."""

from dataclasses import dataclass

import numpy as np

from hpcnn.data.rows import Rows
from hpcnn.data.schedule import Schedule
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream


@dataclass(frozen=True)
class Windows:
    """Its rows are the places at which a window may start."""

    tokens: Array
    context: int

    def __len__(self) -> int:
        return max(len(self.tokens) - 1, 0)

    def take(self, indices: Array) -> Rows:
        """Places beyond the end have the weight 0."""
        places = indices[:, None] + np.arange(self.context + 1)
        found = self.tokens.take(places, mode="clip")
        weights = (places[:, 1:] < len(self.tokens)).astype(np.float32)
        return Rows(found[:, :-1].astype(np.int64), found[:, 1:].copy(), weights)


@dataclass(frozen=True)
class WindowSchedule(Schedule):
    """Each epoch cuts the text at other places, so no token is always the first of a window."""

    context: int
    slack: int  # the tokens that an epoch's windows leave over

    def indices(self, step: int, places: range) -> Array:
        key = Stream.ORDER.key(self.seed, step // self.steps_per_epoch)
        first = cpu.derive_key(key, 0) % (self.slack + 1)
        return np.asarray(first + super().indices(step, places) * self.context)


def window_schedule(text: Windows, batch_tokens: int, seed: int) -> WindowSchedule:
    """With no steps yet."""
    count = max(len(text) // text.context - 1, 1)
    batch, slack = (
        min(max(batch_tokens // text.context, 1), count),
        len(text) - count * text.context,
    )
    return WindowSchedule(count, batch, 0, seed, text.context, slack)
