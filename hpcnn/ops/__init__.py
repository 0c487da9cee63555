"""Differentiable operations. Each leaves its backward pass on the tape."""

from hpcnn.ops.dense import dense
from hpcnn.ops.elementwise import activate, add, dropout
from hpcnn.ops.losses import loss
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

__all__ = ["Tape", "Tensor", "activate", "add", "dense", "dropout", "loss"]
