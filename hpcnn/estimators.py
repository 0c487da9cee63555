"""Training from Python, in the manner of scikit-learn, which is not needed to use them."""

import os
import shutil
import tempfile
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np

from hpcnn import model_file
from hpcnn.config import SpellingConfig, TrainConfig
from hpcnn.data import corpus
from hpcnn.data.conversion import as_labels
from hpcnn.data.encoding import Encoding
from hpcnn.data.examples import Examples
from hpcnn.data.gaps import label_gaps
from hpcnn.data.target import Classes
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.errors import UserError, suggestion
from hpcnn.files import replacing
from hpcnn.inference.loading import model_of
from hpcnn.inference.model import Model
from hpcnn.kernels import Array, cpu
from hpcnn.model_file import SavedModel
from hpcnn.options import all_options, build
from hpcnn.training.defaults import data_options

GIVEN_TO_FIT = {"data", "valid", "target", "weight", "task", "config"}
PARAMETERS = {"forward", "verbose", *all_options(TrainConfig)} - GIVEN_TO_FIT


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
        if name := min(parameters.keys() - PARAMETERS, default=None):
            raise UserError(f"there is no parameter {name!r}{suggestion(name, PARAMETERS)}")
        self._parameters |= parameters
        return self

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._parameters.items())})"
        )

    def fit(
        self, x: Any, y: Any, sample_weight: Any = None, *, valid: tuple[Any, Any] | None = None
    ) -> Self:
        """x is an array or a data frame. `valid` is another (x, y), in place of a random share."""
        from hpcnn.parallel.world import World
        from hpcnn.training.launch import run_to_the_end
        from hpcnn.training.preparation import inherit
        from hpcnn.training.stopping import Stopper

        world, examples = World.start(), Examples(x, y, sample_weight)
        config, given = inherit(build(TrainConfig, {**self._parameters, "task": self.task}), world)
        if isinstance(given, TextEncoding):
            raise UserError("init is a translator, which only `hpcnn train` can train")
        forward, speaks = self._parameters.get("forward"), bool(self._parameters.get("verbose"))
        stopper = Stopper(world, config.stop.time_limit, resumable=bool(config.out))
        held = Examples(*valid) if valid else None
        entry = world.on_root(
            lambda: examples.cache(data_options(config), config.seed, held, given)
        )

        def with_own_labels(one: SavedModel) -> SavedModel:
            return replace(one, encoding=examples.with_own_labels(cast(Encoding, one.encoding)))

        with ExitStack() as cleanup:
            if config.compute.threads:
                cleanup.callback(cpu.use_threads, cpu.threads())
            if world.is_root:
                cleanup.callback(shutil.rmtree, entry, ignore_errors=True)
                out = config.out or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
                config = replace(config, out=out)
            run = run_to_the_end(config, corpus.open_corpus(entry), world, stopper, speaks, forward)
            self._saved = world.on_root(lambda: model_file.read(run.folder).map(with_own_labels))
        if reason := run.summary.get("cut_short_by"):
            warnings.warn(f"training was cut short by {reason}", stacklevel=2)
        self.summary_, self.history_ = run.summary, run.history
        self._open()
        return self

    def _open(self) -> None:
        self.model_ = model_of(self._saved, forward=self._parameters.get("forward"))
        self.model_.spelling = build(SpellingConfig, self._parameters)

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
        return cast(Classes, self.model_.encoding.target).label_array

    def predict_proba(self, x: Any) -> Array:
        return self._fitted().predict_proba(x)

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, over the rows that have a label."""
        target, labels = cast(Classes, self._fitted().encoding.target), as_labels(y).ravel()
        has_label = ~label_gaps(labels, target.missing)
        found = np.asarray(labels)[has_label]
        found = found if target.threshold is None else target.encode(found)
        distinct, places = np.unique(found, return_inverse=True)
        numbers = np.array([target.number(label) for label in distinct.tolist()])[places]
        is_right = self.predict_proba(x)[has_label].argmax(axis=1) == numbers
        weights = None if sample_weight is None else np.asarray(sample_weight)[has_label]
        return float(np.average(is_right, weights=weights))


class Regressor(_Estimator):
    __doc__ = _Estimator.__doc__
    task = "regression"

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """R2, as a mean over the targets."""
        labels = as_labels(y)
        y = np.asarray(labels, np.float64).reshape(len(labels), -1)
        has_label = ~label_gaps(labels, self._fitted().encoding.target.missing).reshape(
            y.shape
        ).any(1)
        weights = None if sample_weight is None else np.asarray(sample_weight)[has_label]
        errors, y = (self.predict(x).reshape(y.shape) - y)[has_label], y[has_label]
        mean = partial(np.average, axis=0, weights=weights)
        return float(np.mean(1 - mean(errors**2) / mean((y - mean(y)) ** 2)))
