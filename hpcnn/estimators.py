"""Training from Python, in the manner of scikit-learn, which is not needed to use them."""

import os
import secrets
import shutil
import tempfile
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np

from hpcnn import model_file
from hpcnn.config import DataConfig, TrainConfig
from hpcnn.data import corpus
from hpcnn.data.arrays import ArraySource
from hpcnn.data.encoding import Encoding
from hpcnn.data.formats import is_frame, source_of_frame
from hpcnn.data.source import Source
from hpcnn.data.target import Classes, label_key
from hpcnn.errors import UserError, suggestion
from hpcnn.files import replacing
from hpcnn.inference.loading import model_of
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.models.network import Forward
from hpcnn.options import all_options, build
from hpcnn.training.defaults import data_options

GIVEN_TO_FIT = {"data", "valid", "target", "weight", "task", "config", "init"}
PARAMETERS = {"forward", "verbose", *all_options(TrainConfig)} - GIVEN_TO_FIT


def _labelled(
    config: DataConfig, x: Any, y: Array, weights: Array | None
) -> tuple[DataConfig, Source]:
    if not is_frame(x):
        return config, ArraySource("x", np.asarray(x), y, weights)
    from hpcnn.data.table.frames import Frame

    frame = Frame(x)
    if len(y) != frame.rows or (weights is not None and len(weights) != len(y)):
        raise UserError(f"x has {frame.rows:,} rows, and y and any weights need as many")
    targets = {
        f"(y{number or ''})": column for number, column in enumerate(y.reshape(len(y), -1).T)
    }
    for name, column in (targets | ({} if weights is None else {"(weight)": weights})).items():
        frame.add(name, column)
    config = replace(config, target=tuple(targets), weight=None if weights is None else "(weight)")
    return config, source_of_frame(frame, config.spelling)


def _with_labels_of(y: Any, saved: model_file.SavedModel) -> model_file.SavedModel:
    """A table's labels were read as text. Give them back their own type."""
    encoding = cast(Encoding, saved.encoding)
    target, given = encoding.target, np.asarray(y)
    if not isinstance(target, Classes) or target.threshold is not None or given.size > len(given):
        return saved
    own = {label_key(label): label for label in set(given.ravel().tolist())}
    if len(own) < target.width:  # an array's labels were not merged, and are as given
        return saved
    labels = [own[label_key(label)] for label in target.labels]
    return replace(saved, encoding=replace(encoding, target=replace(target, labels=labels)))


class _Estimator:
    """Takes the options of `hpcnn train` as keywords, and also `forward` and `verbose`.

    Under mpiexec or srun every rank calls `fit`. Rank 0's data is used, and all get the model.
    """

    task: ClassVar[str]
    model_: Model

    def __init__(self, **parameters: Any) -> None:
        self._parameters: dict[str, Any] = {}
        self.set_params(**parameters)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._parameters)

    def set_params(self, **parameters: Any) -> Self:
        for name in parameters.keys() - PARAMETERS:
            raise UserError(f"there is no parameter {name!r}{suggestion(name, PARAMETERS)}")
        self._parameters |= parameters
        return self

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._parameters.items())})"
        )

    def _encode(self, config: TrainConfig, x: Any, y: Any, weights: Any, valid: Any) -> Path:
        weights = None if weights is None else np.asarray(weights, np.float32)
        settings, source = _labelled(data_options(config), x, np.asarray(y), weights)
        held = _labelled(config.source, valid[0], np.asarray(valid[1]), None)[1] if valid else None
        valid_opener = (lambda _: nullcontext(held)) if held else None
        fill = partial(
            corpus.encode, settings, config.seed, lambda _: nullcontext(source), valid_opener, None
        )
        return corpus.cached(settings, secrets.token_hex(), fill)

    def fit(
        self, x: Any, y: Any, sample_weight: Any = None, *, valid: tuple[Any, Any] | None = None
    ) -> Self:
        """x is an array or a data frame. `valid` is another (x, y), in place of a random share."""
        from hpcnn.parallel.world import World
        from hpcnn.training.launch import run_to_the_end
        from hpcnn.training.stopping import Stopper

        config, world = build(TrainConfig, {**self._parameters, "task": self.task}), World.start()
        forward: Forward | None = self._parameters.get("forward")
        entry = world.on_root(lambda: self._encode(config, x, y, sample_weight, valid))
        with ExitStack() as cleanup:
            if world.is_root:
                cleanup.callback(shutil.rmtree, entry, ignore_errors=True)
                out = config.out or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
                config = replace(config, out=out)
            speaks = bool(self._parameters.get("verbose"))
            stopper = Stopper(world, config.stop.time_limit)
            run = run_to_the_end(config, corpus.open_corpus(entry), world, stopper, speaks, forward)
            self._saved = world.on_root(
                lambda: model_file.read(run.folder).map(partial(_with_labels_of, y))
            )
        self.summary_, self.history_ = run.summary, run.history
        self._open()
        return self

    def _open(self) -> None:
        self.model_ = model_of(self._saved, forward=self._parameters.get("forward"))

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise UserError(f"this {type(self).__name__} has not been fitted")
        return self.model_

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_saved" in state:
            self._open()

    def predict(self, x: Any) -> Array:
        return self._fitted().predict(x)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `hpcnn.load` and the commands."""
        self._fitted()
        with replacing(Path(path)) as file:
            file.writelines(self._saved.serialised())

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        classifies = self.task == "classification"
        return utils.Tags(
            "classifier" if classifies else "regressor",
            utils.TargetTags(required=True, multi_output=not classifies),
            classifier_tags=utils.ClassifierTags() if classifies else None,
            regressor_tags=None if classifies else utils.RegressorTags(),
            input_tags=utils.InputTags(allow_nan=True, categorical=True),
        )


class Classifier(_Estimator):
    __doc__ = _Estimator.__doc__
    task = "classification"

    @property
    def classes_(self) -> Array:
        return np.array(self.model_.classes)

    def predict_proba(self, x: Any) -> Array:
        return self._fitted().predict_proba(x)

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return float(np.average(self.predict(x) == np.ravel(y), weights=sample_weight))


class Regressor(_Estimator):
    __doc__ = _Estimator.__doc__
    task = "regression"

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """R2, as a mean over the targets."""
        y = np.asarray(y, np.float64).reshape(len(y), -1)
        mean = partial(np.average, axis=0, weights=sample_weight)
        return float(
            np.mean(
                1 - mean((self.predict(x).reshape(y.shape) - y) ** 2) / mean((y - mean(y)) ** 2)
            )
        )
