"""An LSTM or a GRU over whole sentences, as one operation."""

from typing import Any

from hpcnn.kernels import Array
from hpcnn.ops.layer import precision_of
from hpcnn.ops.parameters import Parameter
from hpcnn.ops.sequences import Sequences
from hpcnn.ops.tape import Tape
from hpcnn.ops.tensor import Tensor

GATES = {"lstm": 4, "gru": 3}


def _weights(tape: Tape, name: str, width: int, gates: int) -> Parameter:
    return tape.parameters.whole(f"{name}.recurrent", width, gates, width**-0.5, uses=1)


def _packed(tape: Tape, weights: Parameter) -> Any:
    precision = precision_of(weights, tape.precision)
    return tape.parameters.derived(
        weights.name, lambda: tape.kernels.Packed(weights.values, precision)
    )


def step(tape: Tape, name: str, gates: Array, h: Array, c: Array) -> None:
    """In inference, advance h and c by one word whose input product is `gates`."""
    weights = _packed(tape, _weights(tape, name, h.shape[1], gates.shape[1]))
    tape.kernels.cell(gates, tape.kernels.gemm(h, weights, tape.buffer(*gates.shape)), h, c, h, c)


def recurrent(
    tape: Tape, x: Tensor, name: str, cell: str, sequences: Sequences, start: Tensor | None = None
) -> Tensor:
    """x holds the input products of all gates and times, and is overwritten.

    `start` is the first h of each sentence, in the order of the first step's rows.
    """
    kernels, gates, (rows, wide), count = tape.kernels, x.data, x.data.shape, len(sequences.padded)
    width = wide // GATES[cell]
    weights = _weights(tape, name, width, wide)
    hs, cs = tape.buffer(count + rows, width), tape.buffer(count + rows, width)
    h, c, product = hs[count:], cs[count:], tape.buffer(count, wide)
    hs[:count], cs[:count] = start.data if start else 0, 0
    firsts = [0, *(count + now.start for now in sequences.steps)]
    steps = [
        (now, slice(first, first + now.stop - now.start))
        for now, first in zip(sequences.steps, firsts, strict=False)
    ]
    packed = _packed(tape, weights) if rows else None
    for now, before in steps:
        part = kernels.gemm(hs[before], packed, product[: now.stop - now.start])
        kernels.cell(gates[now], part, hs[before], cs[before], h[now], c[now])

    def backward(dy: Array) -> None:
        precision = precision_of(weights, tape.precision)
        dhs, dc = tape.buffer(count + rows, width), tape.zeros(count, width)
        dhs[:count], dhs[count:] = 0, dy
        d_product = tape.buffer(rows, wide) if cell == "gru" else gates
        turned = kernels.Packed(weights.values.T, precision)
        dh = dhs[count:]
        for now, before in reversed(steps):
            states = hs[before], cs[before], dh[now], c[now], dhs[before], dc[: len(dh[now])]
            kernels.cell_back(gates[now], d_product[now], *states)
            dither = tape.dither + 2 * now.start
            kernels.gemm(d_product[now], turned, dhs[before], True, a_dither=dither)
        earlier = tape.buffer(rows, width)
        kernels.gather_rows(hs, sequences.before, earlier)
        rounding = {"precision": precision, "b_dither": tape.dither, "any_order": True}
        kernels.gemm(earlier.T, d_product, weights.gradient, tape.claim(weights), **rounding)
        tape.add_gradient(x, gates)
        if start:
            tape.add_gradient(start, dhs[:count])

    return tape.record(Tensor(h), backward)
