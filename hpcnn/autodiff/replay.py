"""A small step as a list of calls, which run again without the Python that chose them."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.kernels import Array, Backend

Inputs = Sequence[Array | None]


class _Trace:
    """Stands in for the kernels while it records. The call that gives a float gives the loss."""

    def __init__(self, run: Pass, inputs: Inputs, step: Callable[[], float]) -> None:
        self._kernels, self._inputs, self._calls = run.kernels, inputs, list[Callable[[], Any]]()
        do, run.kernels, run.do = run.do, cast(Backend, self), self._record
        try:
            self.loss = step()
        finally:
            run.kernels, run.do = self._kernels, do

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._record, getattr(self._kernels, name))

    def _record(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._calls.append(partial(function, *arguments, **keywords))
        if isinstance(result := self._calls[-1](), float):
            self._loss_call = len(self._calls) - 1
        return result

    def __call__(self, inputs: Inputs) -> float:
        for own, given in zip(self._inputs, inputs, strict=True):
            if own is not None and given is not None:
                np.copyto(own, given)  # which is free where they are the same memory
        return float([call() for call in self._calls][self._loss_call])


class Replay:
    """For steps that write to arrays only through the kernels and `Pass.do`."""

    def __init__(self, run: Pass) -> None:
        self._run, self._trace = run, cast(_Trace | None, None)
        self._traced = self._last = cast(Hashable, None)

    def __call__(self, form: Hashable, inputs: Inputs, step: Callable[[], float]) -> float:
        """Steps of the same form differ only in their inputs' values and their random key."""
        weights = self._run.parameters.dense_ones[0].values  # which a strategy may move
        form, last = (form, id(weights)), self._last
        self._last = form
        if self._trace and form == self._traced:
            return self._trace(inputs)
        if form != last:
            return step()
        self._trace, self._traced, self._weights = _Trace(self._run, inputs, step), form, weights
        return self._trace.loss
