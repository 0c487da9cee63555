"""A small step as a list of kernel calls, which run again without the Python that chose them."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from hpcnn.autodiff.passes import Pass
from hpcnn.kernels import Array, Backend, cpu
from hpcnn.kernels.backend import Trace

MOST_FORMS = 3  # such as a full batch and an epoch's last
Inputs = Sequence[Array | None]
Step = Callable[[int], float]  # takes the pass of this number through, and gives its loss


class _Traced(NamedTuple):
    traces: list[Trace]
    inputs: Inputs
    weights: Array  # kept, so that no other array gets their id


class _Recorder(NamedTuple):
    """Stands in for the kernels."""

    kernels: Backend
    trace: Trace

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self.trace.record, getattr(self.kernels, name))


def _recorded(run: Pass, trace: Trace, step: Callable[[], float]) -> float:
    kernels, do = run.kernels, run.do
    run.kernels, run.do = cast(Backend, _Recorder(kernels, trace)), trace.record
    try:
        return step()
    finally:
        run.kernels, run.do = kernels, do


class Replay:
    """For steps that write to arrays only through the kernels and `Pass.do`.

    Several passes have their own rows of a batch, and are replayed on a thread each.
    """

    def __init__(self, runs: list[Pass]) -> None:
        self._runs, self._known = runs, dict[Hashable, _Traced]()
        self._last: Hashable = None

    def __call__(self, form: Hashable, inputs: Inputs, key: int, step: Step) -> float:
        """Steps of the same form differ only in their inputs' values and their random key."""
        weights = self._runs[0].parameters.dense_ones[0].values  # which a strategy may move
        form, last = (form, id(weights)), self._last
        self._last = form
        if known := self._known.get(form):
            for own, given in zip(known.inputs, inputs, strict=True):
                if own is not given and own is not None and given is not None:
                    np.copyto(own, given)  # which is free where they are the same memory
            for run in self._runs:
                run.renew_keys(key)
            return cpu.replay(known.traces)
        steps: list[Callable[[], float]] = [partial(step, n) for n in range(len(self._runs))]
        if form == last and len(self._known) == MOST_FORMS:
            self._known.clear()
        if len(self._known) < MOST_FORMS:
            self._known[form] = new = _Traced([cpu.trace() for _ in steps], inputs, weights)
            steps = [
                partial(_recorded, *p) for p in zip(self._runs, new.traces, steps, strict=True)
            ]
        cpu.set_alone(len(steps) > 1)  # as in a replay, so that they round alike
        try:
            return sum(each() for each in steps)
        finally:
            cpu.set_alone(False)
