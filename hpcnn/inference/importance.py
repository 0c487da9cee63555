"""Permutation importance, after Breiman (2001): the rise in loss when an input is shuffled."""

from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from hpcnn.data.encoding import Features
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.rows import Rows
from hpcnn.inference.model import Model
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.streams import Stream
from hpcnn.system import heartbeat
from hpcnn.system.arithmetic import ceil_div

if TYPE_CHECKING:
    from hpcnn.parallel.world import World

MOST_INPUTS = 20_000
ENOUGH_VALUES, MOST_SHUFFLES = 200_000, 10  # small data is shuffled several times


def inputs_of(features: Features) -> list[str]:
    """None for images, whose pixels mean nothing one by one, or for too many."""
    names = [] if isinstance(features, ImageFeatures) else dict.fromkeys(chain(*features.origins))
    return list(names) if len(names) <= MOST_INPUTS else []


def importance_of(model: Model, rows: Rows, world: "World") -> dict[str, float]:
    """From the most important input. All that is encoded from one is shuffled together."""
    features = model.encoding.features
    names = inputs_of(features)
    shuffles = min(ceil_div(ENOUGH_VALUES, rows.size * len(names)), MOST_SHUFFLES)
    sides = list(zip((rows.x, rows.ids), map(np.array, features.origins), strict=True))
    orders = [
        cpu.shuffled(Stream.IMPORTANCE.key(0, n), rows.size, 0, rows.size) for n in range(shuffles)
    ]

    def loss() -> float:
        heartbeat.beat()
        return model.loss.score(model.outputs(rows), np.asarray(rows.y)) / rows.size

    def loss_without(name: str, order: Array) -> float:
        """In place, since a copy of wide rows would take as long as the network."""
        own = [(a, origins == name) for a, origins in sides if a is not None and len(origins)]
        kept = [(array, columns, array[:, columns]) for array, columns in own]
        for array, columns, values in kept:
            array[:, columns] = values[order]
        found = loss()
        for array, columns, values in kept:
            array[:, columns] = values
        return found

    def own_rises() -> dict[str, float]:
        usual, own = loss(), names[world.rank :: world.size]
        return {n: sum(loss_without(n, order) - usual for order in orders) / shuffles for n in own}

    rises = dict(chain(*(own.items() for own in world.allgather(world.on_each(own_rises)))))
    return {name: rises[name] for name in sorted(names, key=lambda name: -rises[name])}
