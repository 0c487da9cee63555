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
ENOUGH_ROWS, MOST_SHUFFLES = 10_000, 10  # few rows are shuffled several times


def inputs_of(features: Features) -> list[str]:
    """None for images, whose pixels mean nothing one by one, or for too many."""
    names = [] if isinstance(features, ImageFeatures) else dict.fromkeys(chain(*features.origins))
    return list(names) if len(names) <= MOST_INPUTS else []


def _shuffled(array: Array, is_chosen: Array, order: Array) -> Array:
    array = array.copy()
    array[:, is_chosen] = array[:, is_chosen][order]
    return array


def importance_of(model: Model, rows: Rows, world: "World") -> dict[str, float]:
    """From the most important input. All that is encoded from one is shuffled together."""
    features = model.encoding.features
    names, shuffles = inputs_of(features), min(ceil_div(ENOUGH_ROWS, rows.size), MOST_SHUFFLES)
    x_origins, id_origins = (np.array(origins, object) for origins in features.origins)
    orders = [
        cpu.shuffled(Stream.IMPORTANCE.key(0, n), rows.size, 0, rows.size) for n in range(shuffles)
    ]

    def loss_of(own: Rows) -> float:
        heartbeat.beat()
        return model.loss.score(model.outputs(own), np.asarray(rows.y)) / rows.size

    def loss_without(name: str, order: Array) -> float:
        ids = None if rows.ids is None else _shuffled(rows.ids, id_origins == name, order)
        return loss_of(Rows(_shuffled(rows.x, x_origins == name, order), ids=ids))

    def own_rises() -> dict[str, float]:
        usual, own = loss_of(rows), names[world.rank :: world.size]
        return {n: sum(loss_without(n, order) - usual for order in orders) / shuffles for n in own}

    rises = dict(chain(*(own.items() for own in world.allgather(world.on_each(own_rises)))))
    return {name: rises[name] for name in sorted(names, key=lambda name: -rises[name])}
