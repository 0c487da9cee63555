"""Messages of over 2 GiB arrive intact. It needs 16 GB:  mpiexec -n 2 python -m mpi4py FILE"""

import numpy as np

from hpcnn.autodiff.parameters import padded
from hpcnn.parallel.nodes import Nodes
from hpcnn.parallel.reducers.dense import Reducer
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World

VALUES = 2**29 + 2


def marked(size: int, factor: int) -> np.ndarray:
    return np.resize(np.arange(1001, dtype=np.float32) * factor, size)


def check(name: str, array: np.ndarray, factor: int) -> None:
    if array.size < VALUES or not np.array_equal(array, marked(array.size, factor)):
        raise AssertionError(f"{name} has damaged the message")
    print(f"{name}: {array.nbytes:,} bytes intact", flush=True)


def main() -> None:
    world = World.start()
    check("broadcast", world.on_root(lambda: marked(VALUES, 1)), 1)
    for array in world.gather(marked(VALUES * world.rank, 2))[1:]:
        check("gather", array, 2)
    array = np.zeros(padded(VALUES), np.float32)
    reducer = Reducer(Nodes(world, Team()), array, [range(array.size)], 1, False)
    reducer.gradients[0] = marked(array.size, world.rank + 1)
    reducer.update(lambda _, values, terms: terms.sum(axis=0, out=values))
    reducer.finish()
    check("sum", array, 3)


if __name__ == "__main__":
    main()
