"""SOAP, after Vyas and others (2024): Adam in the eigenvectors of each matrix's G G' and G' G."""

import operator
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameter
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.backend import Trace
from hpcnn.optim.adam import AdamW

LONGEST_SIDE = 512  # that is rotated, since its basis costs the cube of that
REFRESH_STEPS = 32  # between new bases, once the first updates have doubled up to that
SAMPLED_STEPS = 2  # one gradient in so many goes into the covariances
FADING = 0.3  # of a covariance, at each refresh
RAMP_STEPS = 50  # of the rate, while the second moment learns the new axes
SIDES = ("left", "right")


class Matrix(NamedTuple):
    """One of a span's, with its views of the scratch buffers, which all matrices share."""

    parameter: Parameter
    first: int  # the span's place among the parameters
    gradient: Array
    change: Array
    half: Array  # rotated on one side
    covariances: list[Array | None]  # for each side that is rotated
    bases: list[Array | None]


class Traces(NamedTuple):
    """A span's products, which are many and small, and so are replayed without Python."""

    observe: list[Trace]  # for each thread that has matrices of its own
    rotate: list[Trace]
    rotate_back: list[Trace]


def _dealt(matrices: list[Matrix], threads: int) -> list[list[Matrix]]:
    """A hand for each thread, or one for all if a matrix is large enough to need them all."""
    matrices = sorted(matrices, key=lambda matrix: matrix.gradient.size)
    sizes = [matrix.gradient.size for matrix in matrices]
    hands = threads if sizes and 2 * threads * sizes[-1] <= sum(sizes) else 1
    return [matrices[first::hands] for first in range(hands)]


@cache
def _libraries() -> Any:
    return ThreadpoolController()


class Soap(AdamW):
    """The moments of a matrix are kept rotated.

    Biases, gains and tables take plain AdamW, and so does everything during the warm-up. Adam
    learns a signal before its noise, whereas the rotation speeds up both alike.
    """

    needs_whole_matrices, relative_cost = True, 20
    fixed_options = ("warmup", "longest_side")  # which say whether the moments are rotated
    beta2, usual_rate, usual_decay = 0.95, 0.003, None  # a longer memory lets the loss spike

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        zeros, size = self.parameters.zeros, max(map(len, self.spans))
        self._gradient, self._change, self._half = zeros(size), zeros(size), zeros(size)
        self._matrices, self._learns = [list(self._matrices_in(s)) for s in self.spans], True
        self._traces = list(map(self._traced, self._matrices))

    def _rotated_sides(self, p: Parameter) -> Iterator[tuple[str, int]]:
        longest = self.config.longest_side or LONGEST_SIDE
        if p.role in (Role.MATRIX, Role.WEIGHTS) and p.size:
            yield from (pair for pair in zip(SIDES, p.shape, strict=True) if 1 < pair[1] <= longest)

    def factor_shapes(self) -> dict[str, tuple[int, int]]:
        return {
            f"{side}_{kind}/{p.name}": (length, length)
            for p in self.parameters
            for side, length in self._rotated_sides(p)
            for kind in ("covariance", "basis")
        }

    def _matrices_in(self, span: range) -> Iterator[Matrix]:
        first = self.parameters.table_size + span.start
        for p in self.parameters.dense_ones:
            sides = list(self._rotated_sides(p)) if 0 <= p.start - first < len(span) else []
            for side, length in sides:
                self.factors[f"{side}_covariance/{p.name}"] = np.zeros((length, length), np.float32)
                self.factors[f"{side}_basis/{p.name}"] = np.eye(length, dtype=np.float32)
            if sides:
                yield Matrix(
                    p,
                    first,
                    p.view(self._gradient, first),
                    p.view(self._change, first),
                    p.view(self._half, first),
                    [self.factors.get(f"{side}_covariance/{p.name}") for side in SIDES],
                    [self.factors.get(f"{side}_basis/{p.name}") for side in SIDES],
                )

    def understudy(self) -> Self:
        other = super().understudy()
        other._learns = False
        return other

    @property
    def _rotated_updates(self) -> int:
        return self.updates - (self.config.warmup or 0)

    def begin(self, step: int, scale: float = 1.0, weight: float = 1.0) -> None:
        super().begin(step, scale, weight)
        if 0 < self._rotated_updates < RAMP_STEPS:
            self._rate *= self._rotated_updates / RAMP_STEPS

    def _rotate(
        self,
        matrix: Matrix,
        x: Array,
        is_back: bool = False,
        do: Callable[..., Any] = operator.call,
    ) -> None:
        """In place: into the bases, or back out of them."""
        (left, right), half, gemm = matrix.bases, matrix.half, self.kernels.gemm
        if left is None:
            do(self.kernels.add_up, x.ravel(), half)
        else:
            do(gemm, left if is_back else left.T, x, half)
        if right is None:
            do(self.kernels.add_up, half.ravel(), x)
        else:
            do(gemm, half, right.T if is_back else right, x)

    def _traced(self, matrices: list[Matrix]) -> Traces:
        """Recording also runs them, on scratch buffers that are still zero."""
        hands = _dealt(matrices, cpu.threads())
        traces = Traces(*([cpu.trace() for _ in hands] for _ in Traces._fields))
        cpu.set_alone(len(hands) > 1)  # as in the replay
        for hand, observe, rotate, rotate_back in zip(hands, *traces, strict=True):
            for matrix in hand:
                g = matrix.gradient
                for covariance, x in zip(matrix.covariances, (g, g.T), strict=True):
                    if covariance is not None:
                        observe.record(self.kernels.gemm, x, x.T, covariance, True)
                self._rotate(matrix, g, do=rotate.record)
                self._rotate(matrix, matrix.change, True, rotate_back.record)
        cpu.set_alone(False)
        return traces

    def _refresh(self, matrix: Matrix, moments: list[Array]) -> None:
        """One power iteration. The second moment follows the order of the new eigenvalues."""
        first, second = (matrix.parameter.view(moment, matrix.first) for moment in moments)
        self._rotate(matrix, first, is_back=True)
        for axis, covariance in enumerate(matrix.covariances):
            if covariance is not None and (basis := matrix.bases[axis]) is not None:
                moved = self.kernels.gemm(covariance, basis)
                order = (-(moved * basis).sum(axis=0)).argsort(kind="stable")
                basis[...] = np.linalg.qr(moved[:, order])[0]
                second[...] = second.take(order, axis)
                covariance *= FADING
        self._rotate(matrix, first)
        # An axis that inherits the second moment of a dead unit would take a step with no bound.
        np.maximum(second, first * first, out=second)

    def _observe(self, number: int) -> None:
        matrices, count = self._matrices[number], self._rotated_updates
        if count % SAMPLED_STEPS == 0 or count < REFRESH_STEPS:
            cpu.replay(self._traces[number].observe)
        if count % REFRESH_STEPS == 0 or count.bit_count() == 1:
            with _libraries().limit(limits=1, user_api="blas"):  # its threads would fight ours
                for matrix in matrices:
                    self._refresh(matrix, self._span_moments[number])

    def _step(self, number: int, values: Array, gradient: Array) -> None:
        if self._rotated_updates <= 0:
            return super()._step(number, values, gradient)
        traces, size = self._traces[number], len(values)
        summed, change = self._gradient[:size], self._change[:size]
        self.kernels.add_up(gradient, summed)
        if self._learns:
            self._observe(number)
        cpu.replay(traces.rotate)
        change.fill(0)
        self.update([change, summed, *self._span_moments[number]], self._rate, self._scale, 0, None)
        cpu.replay(traces.rotate_back)
        for places, decay, _ in self._groups[number]:
            if decay:
                values[places] *= 1 - self._rate * decay
        return self.kernels.add_up(change, values, True)
