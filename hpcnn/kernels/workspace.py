"""Arrays that are used again from step to step, so that a step allocates nothing large."""

import math
from collections.abc import Hashable
from typing import Protocol

from hpcnn.kernels import Array


class Memory(Protocol):
    def empty(self, size: int) -> Array: ...


class Workspace:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._spaces: dict[Hashable, Array] = {}
        self._views: dict[Hashable, Array] = {}

    def array(self, key: Hashable, shape: tuple[int, ...]) -> Array:
        """Uninitialised, and valid until `key` is asked for again."""
        view = self._views.get(key)
        if view is None or view.shape != shape:
            size = math.prod(shape)
            if view is None or self._spaces[key].size < size:
                self._spaces[key] = self._memory.empty(size)
            view = self._views[key] = self._spaces[key][:size].reshape(shape)
        return view
