"""Arrays that are used again from step to step, so that a step allocates nothing large."""

import math
from collections.abc import Hashable

from hpcnn.kernels import Array, Backend


class Workspace:
    def __init__(self, kernels: Backend) -> None:
        self._kernels = kernels
        self._spaces: dict[Hashable, Array] = {}
        self._views: dict[Hashable, Array] = {}

    def array(self, key: Hashable, shape: tuple[int, ...]) -> Array:
        """Uninitialised, and valid until `key` is asked for again."""
        view = self._views.get(key)
        if view is None or view.shape != shape:
            size = math.prod(shape)
            if view is None or self._spaces[key].size < size:
                self._spaces[key] = self._kernels.empty(size)
            view = self._views[key] = self._spaces[key][:size].reshape(shape)
        return view
