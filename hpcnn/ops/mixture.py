"""A gate's weighted sum of experts, in which an expert sees only the rows that chose it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcnn.autodiff.operation import Cost, Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tape, Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.rows import take_rows

BALANCE = 0.05


class Chosen(NamedTuple):
    """The rows that an expert gets, by their places among this rank's."""

    places: Array

    def row_ids(self, first: int) -> Array:
        return self.places + first


def _rows_of(expert: int) -> str:
    return f"expert{expert + 1}"


@dataclass(frozen=True, eq=False)
class Route(Operation, stored_as="route"):
    """From a gate's logits to each expert's weight, by a softmax over all of them.

    Unless a row takes all, the backward pass adds the balancing loss of Fedus, Zoph and Shazeer's
    "Switch Transformers": the sum over experts of their share of the rows times their mean weight.
    """

    chosen: int
    gain: float

    beyond_cannon = "the routing of moe"
    inference_rows = 2016  # so that each expert's product is still tall

    def result(self, gate: Spec) -> Spec:
        is_sound = gate.rows == "examples" and len(gate.shape) == 2 and self.chosen > 0
        require(is_sound, f"cannot route by a gate of {gate.shape}")
        require(
            self.chosen <= gate.width, f"--active-experts can be at most the {gate.width} --experts"
        )
        return gate._replace(kind="routes", limit=self.chosen)

    @property
    def couples_rows(self) -> str:
        return "the balancing of experts"

    def forward(self, run: Pass, gate: Value) -> Value:
        (count, experts), chosen = gate.data.shape, self.chosen
        weights = run.buffer(count, experts)
        run.kernels.softmax(gate.data * np.float32(self.gain), weights)
        picks = np.zeros(weights.shape, bool)
        picks[np.arange(count)[:, None], (-weights).argsort(kind="stable")[:, :chosen]] = True
        run.context |= {
            _rows_of(n): Chosen(column.nonzero()[0]) for n, column in enumerate(picks.T)
        }
        loads = picks.sum(axis=0) / chosen if chosen < experts else weights.sum(axis=0)
        run.counted["expert_shares"] = run.counted.get("expert_shares", 0) + loads

        def backward(dy: Array) -> None:
            if chosen < experts:
                dy += BALANCE * experts / max(run.divisor, 1) * run.layout.batch_means(loads, count)
            dy -= np.einsum("ij,ij->i", dy, weights)[:, None]
            dy *= self.gain * weights
            run.add_gradient(gate, dy)

        return run.record(Value(weights), backward)


@dataclass(frozen=True, eq=False)
class Dispatch(Operation, stored_as="dispatch"):
    expert: int

    takes = ("values", "routes")

    def result(self, x: Spec, routes: Spec) -> Spec:
        is_sound = 0 <= self.expert < routes.width and x.rows == routes.rows and len(x.shape) == 2
        require(is_sound, f"cannot send {x.shape} to expert {self.expert}")
        return x._replace(rows=_rows_of(self.expert), rows_an_example=routes.limit / routes.width)

    def cost(self, x: Spec, routes: Spec) -> Cost:
        return Cost()

    def forward(self, run: Pass, x: Value, routes: Value) -> Value:
        places = run.context[_rows_of(self.expert)].places
        return x if len(places) == len(x.data) else take_rows(run, x, places)


@dataclass(frozen=True, eq=False)
class Combine(Operation, stored_as="combine"):
    takes = ("routes", "values")

    def result(self, routes: Spec, *results: Spec) -> Spec:
        wanted = [(_rows_of(n), (-1, results[0].width)) for n in range(routes.width)]
        require([(y.rows, y.shape) for y in results] == wanted, "each expert needs one result")
        return routes.with_each(results[0].width)

    def forward(self, run: Pass, routes: Value, *results: Value) -> Value:
        weights, y = routes.data, Value(run.zeros(len(routes.data), results[0].data.shape[1]))
        groups = [(n, run.context[_rows_of(n)].places, result) for n, result in enumerate(results)]
        for number, rows, result in groups:
            if len(rows):
                y.data[rows] += weights[rows, number, None] * result.data

        def backward(dy: Array) -> None:
            d_weights = run.zeros(*weights.shape)
            for number, rows, result in groups:
                part = dy[rows]
                d_weights[rows, number] = np.einsum("ij,ij->i", part, result.data)
                run.add_gradient(result, part * weights[rows, number, None])
            run.add_gradient(routes, d_weights)

        return run.record(y, backward)


def mixture(
    tape: Tape, x: Tensor, gate: Tensor, chosen: int, expert: Callable[[int, Tensor], Tensor]
) -> Tensor:
    """Each row takes its `chosen` likeliest experts."""
    # Adam moves all of a gate's weights at once, which would saturate it and idle experts.
    routes = tape.apply(Route(chosen, 1 / math.sqrt(max(x.width, 1))), gate)
    results = [expert(n, tape.apply(Dispatch(n), x, routes)) for n in range(gate.width)]
    return tape.apply(Combine(), routes, *results)
