"""Files of named arrays as a source of examples."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import numpy as np

from hpcnn.config import DataConfig
from hpcnn.data.array_files.choice import Choice, check_against, for_model, for_training
from hpcnn.data.array_files.reading import Block, Reader
from hpcnn.data.array_files.shards import is_npy, shards
from hpcnn.data.arrays import BlockSource, Labels, Outline, array_features
from hpcnn.data.encoding import Encoding
from hpcnn.data.gaps import label_gaps
from hpcnn.data.named_arrays import NamedArray
from hpcnn.data.source import Kept
from hpcnn.data.spool import Spool
from hpcnn.data.target import array_names
from hpcnn.errors import UserError
from hpcnn.kernels import Array


def _unless_just(plain: str, arrays: list[NamedArray]) -> Sequence[NamedArray]:
    """A model of x and y is the same as one that was given its arrays in Python."""
    return () if [array.name.lower() for array in arrays] == [plain] else arrays


class ArrayFileSource(BlockSource):
    """Each shard is read once. Training goes through its rows several times, so it keeps a copy."""

    def __init__(self, paths: Sequence[Path], scratch: Path, cleanup: ExitStack) -> None:
        super().__init__()
        self._paths, self._scratch, self._cleanup = paths, scratch, cleanup
        self._copied: Choice | None = None

    def _open_for_training(self, config: DataConfig) -> Outline:
        wanted = [*(config.target or ["y"]), *config.inputs]
        with closing(shards(self._paths, wanted, self._scratch)) as some:
            choice = for_training(some, config)
        self._x, self._y, self._gaps = copies = [Spool(self._scratch) for _ in range(3)]
        for copy in copies:
            self._cleanup.callback(copy.close)
        self._reader = Reader(choice, config.missing)
        with closing(shards(self._paths, wanted, self._scratch)) as every:
            for block in self._reader.blocks(every):
                for copy, values in zip(copies, (block.x, block.y, block.gaps), strict=True):
                    copy.append(values)
        if not self._reader.rows:
            raise UserError(f"{choice.first} has 0 rows")
        self._copied = choice
        names = _unless_just("x", choice.inputs), _unless_just("y", choice.targets)
        return Outline(self._x.shape, self._x.dtype, False, *names)

    def _inputs(self) -> Iterable[Array]:
        return self._x

    def _labels(self) -> Iterable[Labels]:
        return map(np.ma.MaskedArray, self._y, self._gaps)

    def _read(
        self, encoding: Encoding, has_labels: bool, keep: Sequence[str] = ()
    ) -> Iterator[tuple[Block, Choice]]:
        features, target = array_features(encoding), encoding.target if has_labels else None
        wanted = [array.name for array in features.arrays] or ["x"]
        wanted += array_names(encoding.target)
        with closing(shards(self._paths, wanted, self._scratch)) as every:
            first = next(every)
            choice = for_model(first, features, target, keep, is_npy(self._paths[0]))
            self._reader = Reader(choice, features.missing)
            yield from ((block, choice) for block in self._reader.blocks(chain([first], every)))

    def _examples(self, encoding: Encoding) -> Iterable[tuple[Array, Labels, Array | None]]:
        if self._copied:
            check_against(self._copied, array_features(encoding), encoding.target)
            return ((x, y, None) for x, y in zip(self._x, self._labels(), strict=True))
        blocks = self._read(encoding, has_labels=True)
        return ((b.x, np.ma.MaskedArray(b.y, b.gaps), None) for b, _ in blocks)

    def _questions(self, encoding: Encoding, keep: Sequence[str]) -> Iterable[tuple[Array, Kept]]:
        for block, choice in self._read(encoding, False, keep):
            # Where a file is a row, its name is the last of what is kept.
            names = [*(array.name for array in choice.kept), "file"]
            yield block.x, dict(zip(names, block.kept, strict=False))

    def _undeclared(self, y: Labels) -> Array:
        return np.asarray(label_gaps(y, ()) & ~np.ma.getmaskarray(y))

    def _place(self, row: int) -> tuple[str, int]:
        shard = bisect_right(self._reader.starts, row) - 1
        return self._reader.names[shard], row - self._reader.starts[shard]
