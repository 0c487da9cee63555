"""Messages of over 2 GiB arrive intact. It needs 16 GB:  mpiexec -n 2 python -m mpi4py FILE"""

import numpy as np

from hpcnn.kernels import cpu
from hpcnn.parallel.shards import Shards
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
    shards = Shards(world, VALUES, cpu)
    array = marked(shards.total, world.rank + 1)
    shards.mine(array)[...] = shards.reduce_scatter(array)
    shards.all_gather(array)
    check("sum", array, 3)


if __name__ == "__main__":
    main()
