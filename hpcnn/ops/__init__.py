"""The operations that a forward function or a loss is made of. See docs/networks.md.

Importing an operation's file here is all that makes it known to model files.
"""

from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.ops import (  # noqa: F401
    branches,
    images,
    luong,
    mixture,
    normalised_convolution,
    periodic,
    recurrent,
    words,
)
from hpcnn.ops.arithmetic import add, divide, maximum, minimum, multiply, subtract
from hpcnn.ops.attention import attention
from hpcnn.ops.convolution import average_pool, convolution, max_pool
from hpcnn.ops.dense import dense
from hpcnn.ops.dropout import dropout
from hpcnn.ops.embeddings import category_ids, embedding
from hpcnn.ops.free import constant, parameter
from hpcnn.ops.functions import (
    abs,
    activate,
    cos,
    exp,
    gelu,
    log,
    power,
    relu,
    sigmoid,
    silu,
    sin,
    softplus,
    sqrt,
    tanh,
)
from hpcnn.ops.matmul import matmul
from hpcnn.ops.norms import layer_norm, rms_norm
from hpcnn.ops.reductions import log_softmax, mean, softmax, sum
from hpcnn.ops.shapes import concatenate, reshape, slice, transpose

__all__ = [
    "Tape",
    "Tensor",
    "abs",
    "activate",
    "add",
    "attention",
    "average_pool",
    "category_ids",
    "concatenate",
    "constant",
    "convolution",
    "cos",
    "dense",
    "divide",
    "dropout",
    "embedding",
    "exp",
    "gelu",
    "layer_norm",
    "log",
    "log_softmax",
    "matmul",
    "max_pool",
    "maximum",
    "mean",
    "minimum",
    "multiply",
    "parameter",
    "power",
    "relu",
    "reshape",
    "rms_norm",
    "sigmoid",
    "silu",
    "sin",
    "slice",
    "softmax",
    "softplus",
    "sqrt",
    "subtract",
    "sum",
    "tanh",
    "transpose",
]
