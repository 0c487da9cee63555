"""From the path of something that was trained to the object that uses it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcnn import model_file
from hpcnn.config import ComputeConfig
from hpcnn.errors import UserError
from hpcnn.inference.model import Model
from hpcnn.inference.translation.translator import Translator
from hpcnn.models.catalogue import network_of
from hpcnn.models.network import Forward, Network, RowNetwork
from hpcnn.models.seq2seq import Seq2Seq

Location = str | os.PathLike[str]


def _paths(given: Location | Sequence[Location]) -> list[Path]:
    if not isinstance(given, str | os.PathLike):
        return list(map(Path, given))
    return (
        [Path(given)]
        if Path(given).exists()
        else [Path(p).expanduser() for p in str(given).split(",")]
    )


def network_in(saved: model_file.SavedModel, forward: Forward | None) -> Network:
    if not (saved.architecture.model or forward):
        raise UserError(
            "this model has its own forward function: use hpcnn.load(path, forward=...)"
        )
    return network_of(
        saved.architecture, saved.encoding, None if saved.architecture.model else forward
    )


def load(
    path: Location | Sequence[Location], precision: str = "fp32", *, forward: Forward | None = None
) -> Model | Translator:
    """Open a run folder or a model file, or several as an ensemble.

    A model that was trained with its own `forward` needs that again.
    """
    paths, precision = _paths(path), ComputeConfig(precision).precision
    members = [(network_in(saved, forward), saved.tensors) for saved in map(model_file.read, paths)]
    translators = [(replace(n, precomputes=True), t) for n, t in members if isinstance(n, Seq2Seq)]
    if translators:
        wanted = translators[0][0].encoding
        for other, (network, _) in zip(paths, members, strict=True):
            if not isinstance(network, Seq2Seq) or (
                network.encoding.source.words,
                network.encoding.target.words,
            ) != (wanted.source.words, wanted.target.words):
                raise UserError(f"{other} has other vocabularies than the rest of the ensemble")
        return Translator(translators, precision)
    ((network, tensors),) = members
    assert isinstance(network, RowNetwork)
    return Model(network, tensors, precision)
