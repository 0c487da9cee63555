"""hpcnn's side of a twin. It is apart, so that the tests on many ranks need not load PyTorch."""

from functools import partial

import numpy as np

from hpcnn import ops


class Ours:
    array = staticmethod(np.asarray)

    def __init__(self, tape):
        self.tape = tape

    def __getattr__(self, name):
        return partial(getattr(ops, name), self.tape)
