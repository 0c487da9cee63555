"""The x and y that a program holds in memory, as a cache entry."""

import math
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data import filling
from hpcnn.data.arrays import ArraySource
from hpcnn.data.conversion import as_labels
from hpcnn.data.encoding import Encoding
from hpcnn.data.formats import as_frame_or_rows, is_frame, source_of_frame
from hpcnn.data.source import Source
from hpcnn.data.target import Classes, spelt
from hpcnn.errors import UserError
from hpcnn.system.files import scratch_folder

WEIGHT = "(weight)"


class Examples:
    def __init__(self, x: Any, y: Any, weights: Any = None) -> None:
        self.x, self.y, self.weights = as_frame_or_rows(x), y, weights

    @cached_property
    def labels(self) -> np.ma.MaskedArray[Any, Any]:
        return as_labels(self.y)

    @property
    def column_names(self) -> list[str] | None:
        x = self.x
        names = getattr(x, "column_names", getattr(x, "columns", x)) if is_frame(x) else None
        return None if names is None else list(map(str, names))

    @property
    def columns(self) -> int:
        names = self.column_names
        return math.prod(self.x.shape[1:2]) if names is None else len(names)

    def target_names(self) -> tuple[str, ...]:
        """Those that pandas gives y, so that the commands can find them in a file."""
        if (taken := self.column_names) is None:
            return ()
        count = math.prod(self.labels.shape[1:])
        names = list(getattr(self.y, "columns", [getattr(self.y, "name", None)]))
        if len(set(names)) == count and all(isinstance(n, str) and n not in taken for n in names):
            return tuple(names)
        return tuple(f"(y{number or ''})" for number in range(count))

    def source(self, config: DataConfig) -> Source:
        y, weights = self.labels, None if self.weights is None else np.asarray(self.weights, "f4")
        if not is_frame(self.x):
            return ArraySource("x", self.x, self.y, weights)
        from hpcnn.data.table.frames import Frame

        frame = Frame(self.x)
        shape = frame.rows, len(config.target)
        if y.size != math.prod(shape) or (weights is not None and len(weights) != frame.rows):
            raise UserError(f"x has {frame.rows:,} rows, and y and any weights need as many")
        for name, column in zip(config.target, y.reshape(shape).T, strict=True):
            frame.add(name, column)
        if weights is not None:
            frame.add(WEIGHT, weights)
        return source_of_frame(frame, config.spelling)

    def cache(
        self,
        config: DataConfig,
        seed: int,
        valid: "Examples | None",
        given: Encoding | None,
        cleanup: ExitStack,
    ) -> Path:
        """An entry that lasts until the cleanup."""
        config = filling.like(given, config) if given else config
        weight = WEIGHT if is_frame(self.x) and self.weights is not None else None
        config = replace(config, target=config.target or self.target_names(), weight=weight)

        def opener(examples: Examples) -> filling.Opener:
            return lambda _: nullcontext(examples.source(config))

        openers = opener(self), opener(valid) if valid else None
        with filling.in_the_cache(config) as folder:
            entry = cleanup.enter_context(scratch_folder(folder / "fit"))
            filling.encode(config, seed, *openers, given, entry)
        return entry

    def with_own_labels(self, encoding: Encoding) -> Encoding:
        """A table's labels were read as text. Give them back their own type."""
        target, y = encoding.target, self.labels
        if not isinstance(target, Classes) or target.threshold is not None or y.size > len(y):
            return encoding
        labels = list(target.labels)
        for label in np.unique(y.compressed()).tolist():
            if not isinstance(label, str) and (number := target.number(label)) is not None:
                labels[number] = label
        # Text keeps the spaces that a table's cells lose.
        texts = {t.strip(): t for t in set(y.compressed().tolist()) if isinstance(t, str)}
        labels = [texts.get(label, label) if isinstance(label, str) else label for label in labels]
        aliases = [[a, spelt(labels[target.labels.index(own)])] for a, own in target.aliases]
        return replace(encoding, target=replace(target, labels=labels, aliases=aliases or ()))
