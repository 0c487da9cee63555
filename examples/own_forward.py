"""Train your own forward function:  mpiexec -n 4 python -m mpi4py own_forward.py gossip"""

import sys

import numpy as np
from mpi4py import MPI

import hpcnn
from hpcnn import ops


def residual(tape: ops.Tape, x: ops.Tensor, outputs: int) -> ops.Tensor:
    x = ops.dense(tape, x, "stem", 64, "relu")
    for block in range(2):
        x = ops.add(tape, x, ops.dense(tape, x, f"block{block}", 64, "relu"))
    return ops.dense(tape, x, "head", outputs)


points = np.random.default_rng(0).normal(size=(3000, 2))
inside = np.hypot(*points.T) < 1
model = hpcnn.Classifier(forward=residual, strategy=sys.argv[1], epochs=10)
model.fit(points[:2000], inside[:2000])
if MPI.COMM_WORLD.rank == 0:
    print("accuracy", model.score(points[2000:], inside[2000:]))
