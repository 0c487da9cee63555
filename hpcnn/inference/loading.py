"""From the path of something that was trained to the object that uses it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcnn import model_file
from hpcnn.config import EvaluateConfig, SpellingConfig
from hpcnn.data.encoding import Encoding
from hpcnn.data.joint import check_alike
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.errors import UserError
from hpcnn.inference.cascade import Cascade, Rule
from hpcnn.inference.ensemble import Ensemble
from hpcnn.inference.model import Model, SingleModel
from hpcnn.inference.translation.translator import Translator
from hpcnn.model_file import Saved, SavedGroup
from hpcnn.models.catalogue import network_of
from hpcnn.models.network import Forward, RowNetwork
from hpcnn.models.seq2seq import Seq2Seq
from hpcnn.options import build

Location = str | os.PathLike[str]


def _check_members(members: list[Saved], paths: list[Path]) -> None:
    encodings = [member.singles()[0].encoding for member in members]
    rows = [encoding for encoding in encodings if isinstance(encoding, Encoding)]
    texts = {p: e for p, e in zip(paths, encodings, strict=True) if isinstance(e, TextEncoding)}
    if rows and texts:
        raise UserError(f"{next(iter(texts))} translates text, and the others do not")
    if rows:
        check_alike(rows, paths)
    words = {path: (text.source.words, text.target.words) for path, text in texts.items()}
    if others := [path for path in words if words[path] != words[paths[0]]]:
        raise UserError(f"{others[0]} has other vocabularies than {paths[0]}")


def paths_of(given: Location | Sequence[Location]) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        given = [given] if Path(given).exists() else list(filter(None, str(given).split(",")))
    return [Path(path).expanduser() for path in given]


def read_all(given: Location | Sequence[Location], missing: Sequence[str] = ()) -> Saved:
    """Several, in a list or parted by commas, are an ensemble. `missing` names more gaps."""
    paths = paths_of(given)
    members = [
        model_file.read(path).map(
            lambda one: replace(one, encoding=one.encoding.with_missing(missing))
        )
        for path in paths
    ]
    if len(members) == 1:
        return members[0]
    _check_members(members, paths)
    return SavedGroup(members)


def model_of(
    saved: Saved, precision: str = "fp32", combine: str = "mean", forward: Forward | None = None
) -> Model:
    if isinstance(saved, SavedGroup):
        members = [model_of(member, precision, combine, forward) for member in saved.members]
        return (
            Cascade(members[0], members[1], Rule(**saved.rule))
            if saved.rule
            else Ensemble(members, combine)
        )
    if not (saved.architecture.model or forward):
        raise UserError(
            "this model has its own forward function: use hpcnn.load(path, forward=...)"
        )
    network = network_of(
        saved.architecture, saved.encoding, None if saved.architecture.model else forward
    )
    if not isinstance(network, RowNetwork):
        raise UserError("this needs a model of classes or numbers, not a translator")
    return SingleModel(network, saved.tensors, precision)


def open_saved(
    saved: Saved, precision: str = "fp32", combine: str = "mean", forward: Forward | None = None
) -> Model | Translator:
    singles = saved.singles()
    if isinstance(singles[0].encoding, Encoding):
        return model_of(saved, precision, combine, forward)
    if combine != "mean":
        raise UserError("translators can be combined only by their mean")
    networks = ((network_of(one.architecture, one.encoding), one.tensors) for one in singles)
    return Translator(
        [(replace(n, precomputes=True), t) for n, t in networks if isinstance(n, Seq2Seq)],
        precision,
    )


def load(
    path: Location | Sequence[Location],
    precision: str = "fp32",
    *,
    combine: str = "mean",
    forward: Forward | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    allow_unseen: Sequence[str] = (),
    missing: Sequence[object] = (),
) -> Model | Translator:
    """Open a run folder or a model file, or several as an ensemble.

    A model that was trained with its own `forward` needs that again. The last four are the
    options of `predict`.
    """
    checked = build(
        EvaluateConfig, {"precision": precision, "combine": combine, "missing": missing}
    )
    saved = read_all(path, checked.missing)
    model = open_saved(saved, checked.compute.precision, checked.combine, forward)
    if isinstance(model, Model):
        model.spelling = SpellingConfig(decimal, dates, allow_unseen)  # type: ignore[arg-type]
    return model
