"""Dot-product attention from the tokens of a target to those of its source."""

from dataclasses import dataclass

from hpcnn.autodiff.operation import Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.ops.sequences import SOURCE, TARGET

ATTENTION = "attention"  # in a pass's context: each query's weights


@dataclass(frozen=True, eq=False)
class Attend(Operation, stored_as="attend"):
    """`onto`, plus what each query reads."""

    overwrites = 3

    def result(self, queries: Spec, keys: Spec, values: Spec, onto: Spec) -> Spec:
        rows = [x.rows for x in (queries, keys, values, onto)]
        fits = queries.shape == keys.shape == (-1, keys.width) and values.shape == onto.shape
        require(fits and rows == [TARGET, SOURCE, SOURCE, TARGET], "attention's inputs do not fit")
        return onto

    def forward(self, run: Pass, queries: Value, keys: Value, values: Value, onto: Value) -> Value:
        source, target = run.context[SOURCE], run.context[TARGET]
        weights = run.context[ATTENTION] = run.buffer(len(queries.data), len(source.steps))
        asked = target.groups_in(source)
        operands = queries.data, target.groups, keys.data, values.data, asked, weights
        run.kernels.attend(*operands, onto.data)

        def backward(dy: Array) -> None:
            gradients = [run.zeros(*x.data.shape) for x in (queries, keys, values)]
            run.kernels.attend_back(*operands, dy, *gradients)
            for x, gradient in zip((queries, keys, values, onto), (*gradients, dy), strict=True):
                run.add_gradient(x, gradient)

        return run.record(Value(onto.data), backward)
