"""Several networks in one, which answer together and yet each learn from their own errors."""

import functools
import operator
from dataclasses import dataclass

from hpcnn.autodiff.operation import Operation, Spec, require
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.tape import Tensor
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array


@dataclass(frozen=True, eq=False)
class MeanOfBranches(Operation, stored_as="mean_of_branches"):
    """Trained on the loss of their mean alone, the branches would be one wide network, and overfit.

    The mean of their own losses is that loss plus a measure of their disagreement, which needs no
    labels. So the backward pass adds the gradient of that measure. That is exact for the usual loss
    without weights, and keeps the branches together under any other.
    """

    are_logits: bool

    def result(self, first: Spec, *others: Spec) -> Spec:
        is_sound = first.rows and len(first.shape) == 2 and set(others) <= {first}
        require(is_sound, "branches must be matrices of one shape")
        return first

    def is_replayable(self, *branches: Spec) -> bool:
        return True

    def spelled_out(self, *branches: Tensor) -> Tensor:
        return functools.reduce(operator.add, branches) * (1 / len(branches))

    def _answers(self, run: Pass, outputs: Array) -> Array:
        """The gradient of the usual loss, but for the labels' part."""
        answers, divisor = run.buffer(*outputs.shape), max(run.divisor, 1)
        if self.are_logits:
            run.kernels.softmax(outputs, answers)
            run.kernels.combine("multiply", answers, run.constant(1 / divisor), answers)
        else:
            gain = run.constant(2 / (divisor * outputs.shape[1]))
            run.kernels.combine("multiply", outputs, gain, answers)
        return answers

    def forward(self, run: Pass, *branches: Value) -> Value:
        combine, share = run.kernels.combine, run.constant(1 / len(branches))
        mean = run.buffer(*branches[0].data.shape)
        for number, branch in enumerate(branches):
            combine("multiply", branch.data, share, mean, number > 0)

        def backward(dy: Array) -> None:
            combine("subtract", dy, self._answers(run, mean), dy)
            for branch in branches:
                own = self._answers(run, branch.data)
                combine("add", own, dy, own)
                combine("multiply", own, share, own)
                run.add_gradient(branch, own)

        return run.record(Value(mean), backward)
