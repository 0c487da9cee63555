"""A student's training data: rows with a teacher's answers, worked out once and cached."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from hpcnn.config import DataConfig, DistillConfig
from hpcnn.data import cache
from hpcnn.data.corpus import Corpus
from hpcnn.data.corruption import corrupted
from hpcnn.data.encoding import AnyEncoding, Encoding
from hpcnn.data.filling import cached, like_in_files, training_rows
from hpcnn.data.folders import expand
from hpcnn.data.joint import Joint, check_alike
from hpcnn.data.rows import Rows, StoredRows
from hpcnn.data.synthetic import requested_rows
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Classes, Target, rescaled
from hpcnn.errors import UserError
from hpcnn.formats.model_file import locate
from hpcnn.formats.tensor_file import checksum_of
from hpcnn.inference.files import open_for, sharing_rows
from hpcnn.inference.loading import model_of
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.kernels.streams import Stream
from hpcnn.models.recipe import recipe_of
from hpcnn.parallel.cores import set_threads
from hpcnn.parallel.node_copy import node_copy
from hpcnn.parallel.visibility import await_file
from hpcnn.parallel.world import World
from hpcnn.tasks.loading import paths_of, read_all
from hpcnn.training.preparation import load_corpus


def _like_the_teachers(source: DataConfig, teacher: Encoding) -> DataConfig:
    if source.weight or source.class_weight:
        raise UserError("distill takes no weights: a student inherits those of its teacher")
    source = like_in_files(teacher, source)
    if source.ignore or source.inputs or not isinstance(teacher.features, TableFeatures):
        return source
    ignored = (name for name, why in teacher.features.unused if why in ("ignored", "weights"))
    return replace(source, ignore=tuple(ignored))


def _questions(config: DistillConfig, joint: Encoding) -> Iterator[Rows]:
    """Only real training rows keep their labels."""
    teaching = config.teaching

    def originals() -> Iterator[Rows]:
        yield from training_rows(config.source, config.seed, joint)
        if teaching.unlabelled:
            with open_for(joint, teaching.unlabelled, config.source.spelling, "train") as source:
                yield from (rows for rows, _ in source.unlabelled_chunks(joint))

    for number, rows in enumerate(originals()):
        yield rows
        for copy in range(teaching.copies):
            key = Stream.CORRUPTION.key(config.seed, number * teaching.copies + copy)
            yield corrupted(joint.features, rows, teaching.corruption, key)._replace(y=None)


def _soft_targets(
    config: DistillConfig, target: Target, answers: Array, labels: Array | None
) -> Array:
    soft, weight = answers, config.teaching.label_weight * (labels is not None)
    if isinstance(target, Classes):
        soft = target.probabilities(answers / config.teaching.temperature)
        labels = None if labels is None else labels[:, None] == np.arange(target.width)
    return np.asarray((1 - weight) * soft + (0 if labels is None else weight * labels), np.float32)


def _write(
    config: DistillConfig,
    student: Encoding,
    teacher: Model,
    ask: Callable[[Rows], Array],
    entry: Path,
) -> None:
    joint = Joint([student, teacher.encoding])
    with cache.PartWriter(entry, "train") as taught:
        for rows in _questions(config, joint.encoding):
            answers = rescaled(
                ask(joint.rows_of(1, rows))[0], teacher.encoding.target, student.target
            )
            targets = _soft_targets(config, student.target, answers, rows.y)
            taught.append(joint.rows_of(0, rows)._replace(y=targets))


def _checksums(config: DistillConfig) -> dict[str, int]:
    teachers = [checksum_of(locate(path)) for path in paths_of(config.teacher)]
    unlabelled = cache.content_checksum(expand(config.teaching.unlabelled))
    return {"teacher": zlib.crc32(repr(teachers).encode()), "unlabelled": unlabelled}


def taught_corpus(config: DistillConfig, world: World, given: AnyEncoding | None) -> Corpus:
    """Validation keeps the true labels."""
    set_threads(world, config.compute.threads)
    saved = world.on_root(lambda: read_all(config.teacher))
    teacher = model_of(saved)
    config = replace(config, source=_like_the_teachers(config.source, teacher.encoding))
    if (
        requested_rows(config.source.data)
        or recipe_of(config.network.model).learns_from is not Encoding
    ):
        raise UserError("distill needs --data: a table, arrays or images")
    if config.source.folds:
        raise UserError("--folds cannot score a student, since its teacher has seen their rows")
    target = teacher.encoding.target
    # A table's labels are read as the teacher read them, whichever spellings are common here.
    is_same = isinstance(target, Classes) and config.source.target == tuple(target.names)
    corpus = load_corpus(config, world, given or (cast(Classes, target) if is_same else None))
    student = cast(Encoding, corpus.encoding)
    check_alike([teacher.encoding, student], [config.teacher, "the student"])

    def prepare(ask: Callable[[Rows], Array]) -> Path:
        files = (
            cache.fingerprint(expand(paths))
            for paths in (config.source.data, config.teaching.unlabelled)
        )
        key = *files, saved.checksum(), student, config.source, config.teaching, config.seed
        return cached(config.source, key, partial(_write, config, student, teacher, ask))

    entry = sharing_rows(world, [teacher], prepare)
    await_file(world, entry / "train.json", entry, "--cache-dir")
    with node_copy(world, world.on_root(lambda: cache.array_files(entry))) as copy:
        taught = StoredRows(cache.map_part(copy or entry, "train"))
    return replace(
        corpus,
        train=taught,
        temperature=config.teaching.temperature,
        checksums=corpus.checksums | world.on_root(lambda: _checksums(config)),
    )
