"""An LSTM or a GRU over the steps of some sequences, as one operation."""

from dataclasses import dataclass

import numpy as np

from hpcnn.autodiff.layer import precision_of
from hpcnn.autodiff.operation import Cost, Declaration, Operation, Product, Role, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.sequences import SIDES

GATES = {"lstm": 4, "gru": 3}


@dataclass(frozen=True, eq=False)
class Recurrent(Operation, stored_as="recurrent"):
    """Takes the input products of all gates and times, and perhaps each sentence's first h.

    In a search the sequences have one step, and keep the state from one pass to the next.
    """

    name: str
    cell: str
    side: str

    overwrites = 0
    beyond_cannon = "the recurrent layers of seq2seq"

    def result(self, gates: Spec, *start: Spec) -> Spec:
        width, rest = divmod(gates.width, GATES[self.cell])
        is_sound = width and not rest and gates.rows == self.side in SIDES and len(gates.each) == 1
        fits = [(h.rows, h.each) for h in start] in ([], [("examples", (width,))])
        require(is_sound and fits, f"the inputs of {self.name} do not fit its cell")
        return gates.with_each(width)

    def parameters(self, gates: Spec, *start: Spec) -> list[Declaration]:
        width = self.result(gates, *start).width
        return [
            Declaration(f"{self.name}.recurrent", (width, gates.width), Role.MATRIX, width**-0.5)
        ]

    def cost(self, gates: Spec, *start: Spec) -> Cost:
        return Cost((Product(*self.parameters(gates, *start)[0].shape, gates.rows_an_example),))

    def forward(self, run: Pass, x: Value, start: Value | None = None) -> Value:
        kernels, gates, sequences = run.kernels, x.data, run.context[self.side]
        weights, count = run.parameters[f"{self.name}.recurrent"], sequences.count
        (width, wide), rows = weights.shape, len(gates)
        precision = precision_of(weights.shape, run.precision)
        hs, cs = run.buffer(count + rows, width), run.buffer(count + rows, width)
        h, c, product = hs[count:], cs[count:], run.buffer(count, wide)
        hs[:count], cs[:count] = sequences.first_state(self.name, start.data if start else None)
        firsts = [0, *(count + now.start for now in sequences.steps)]
        steps = [
            (now, slice(first, first + now.stop - now.start))
            for now, first in zip(sequences.steps, firsts, strict=False)
        ]
        is_packed = not isinstance(weights.values, np.ndarray)
        packed = weights.values if is_packed else kernels.pack(weights.values, precision)
        for now, before in steps:
            part = kernels.gemm(hs[before], packed, product[: now.stop - now.start])
            kernels.cell(gates[now], part, hs[before], cs[before], h[now], c[now])
        sequences.keep_state(self.name, h, c)

        def backward(dy: Array) -> None:
            dhs, dc = run.buffer(count + rows, width), run.zeros(count, width)
            dhs[:count], dhs[count:] = 0, dy
            d_product = run.buffer(rows, wide) if self.cell == "gru" else gates
            transposed, dh = kernels.pack(weights.values.T, precision), dhs[count:]
            for now, before in reversed(steps):
                states = hs[before], cs[before], dh[now], c[now], dhs[before], dc[: len(dh[now])]
                kernels.cell_back(gates[now], d_product[now], *states)
                dither = run.dither + 2 * now.start
                kernels.gemm(d_product[now], transposed, dhs[before], True, a_dither=dither)
            earlier, accumulate = run.buffer(rows, width), run.must_accumulate(weights)
            kernels.gather_rows(hs, sequences.before, earlier)
            kernels.gemm(
                earlier.T,
                d_product,
                weights.gradient,
                accumulate,
                precision=precision,
                b_dither=run.dither,
                any_order=True,
            )
            run.add_gradient(x, gates)
            if start:
                run.add_gradient(start, dhs[sequences.firsts])

        return run.record(Value(h), backward)
