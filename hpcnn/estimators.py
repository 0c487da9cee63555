"""Training from Python, in the manner of scikit-learn, which is not needed to use them."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np

from hpcnn.config import SpellingConfig, TuneConfig
from hpcnn.config.options import all_options, build
from hpcnn.data.array_features import WrongShape
from hpcnn.data.conversion import as_labels
from hpcnn.data.examples import Examples
from hpcnn.data.gaps import label_gaps, without_blanks
from hpcnn.data.target import Classes, blanks_of
from hpcnn.errors import UserError, suggestion
from hpcnn.inference.loading import model_of
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.system.files import replacing

GIVEN_TO_FIT = {"data", "valid", "target", "weight", "task", "config", "row_per_file"}
OWN_PARAMETERS = {"forward", "verbose", "comm", "random_state"}
PARAMETERS = {*OWN_PARAMETERS, *all_options(TuneConfig)} - GIVEN_TO_FIT


def _seed_of(random_state: Any) -> Any:
    """From any of the things that scikit-learn takes as one."""
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    is_generator = isinstance(random_state, np.random.Generator)
    return random_state.integers(2**31) if is_generator else random_state


def _not_fitted(name: str) -> Exception:
    """scikit-learn's own error, which is a ValueError too, for a program that may catch it."""
    kind = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", UserError)
    return kind(f"this {name} has not been fitted")


def _comm_self() -> Any:
    """Or only its name, since opening a pickle must not start MPI."""
    return getattr(sys.modules.get("mpi4py.MPI"), "COMM_SELF", "COMM_SELF")


class _Estimator:
    """Takes the options of `hpcnn train` as keywords, and `forward`, `verbose` and `random_state`.

    With `trials` or `search`, it searches as `hpcnn tune` does.

    Under mpiexec or srun every rank calls `fit`, or every rank of `comm`. The first one's data is
    used, and all get the model.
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

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self._parameters)  # a deep copy of a communicator would fail

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._parameters.items())})"
        )

    def fit(
        self, x: Any, y: Any, sample_weight: Any = None, *, valid: tuple[Any, Any] | None = None
    ) -> Self:
        """x is an array or a data frame. `valid` is another (x, y), in place of a random share."""
        from hpcnn.training.in_memory import fit

        parameters = {**self._parameters, "task": self.task}
        if (random_state := parameters.get("random_state")) is not None:
            if "seed" in parameters:
                raise UserError("give seed or random_state, not both")
            parameters["seed"] = _seed_of(random_state)
        fitted = fit(
            parameters, lambda: (Examples(x, y, sample_weight), valid and Examples(*valid))
        )
        if reason := fitted.outcome.summary.get("cut_short_by"):
            warnings.warn(f"training was cut short by {reason}", stacklevel=2)
        self._saved, self.n_features_in_ = fitted.saved, fitted.columns
        vars(self).pop("feature_names_in_", None)
        if fitted.column_names:
            self.feature_names_in_ = np.array(fitted.column_names, object)
        self.summary_, self.history_ = fitted.outcome.summary, fitted.outcome.history
        self._open()
        return self

    def _open(self) -> None:
        """`forward` is for a pickle whose model is of format version 1, which has no graph."""
        self.model_ = model_of(self._saved, forward=self._parameters.get("forward"))
        self.model_.spelling = build(SpellingConfig, self._parameters)

    def _fitted(self) -> Model:
        if not hasattr(self, "model_"):
            raise _not_fitted(type(self).__name__)
        return self.model_

    @contextmanager
    def _answering(self) -> Iterator[Model]:
        """A wrong shape is also told in the words that scikit-learn's users know."""
        try:
            yield self._fitted()
        except WrongShape as error:
            name, shape = type(self).__name__, error.shape
            words = "Reshape your data"
            if len(shape) == 2:
                words = f"X has {shape[1]} features, but {name} is expecting "
                words += f"{self.n_features_in_} features as input"
            raise UserError(f"{error}. {words}") from None

    def __getstate__(self) -> dict[str, Any]:
        """No communicator but COMM_SELF means anything in another process."""
        parameters = dict(self._parameters)
        if parameters.pop("comm", None) in ("COMM_SELF", _comm_self()):
            parameters["comm"] = "COMM_SELF"
        state = {name: value for name, value in vars(self).items() if name != "model_"}
        return state | {"_parameters": parameters}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "comm" in self._parameters:
            self._parameters["comm"] = _comm_self()
        if "_saved" in state:
            self._open()

    def _copy_with(self, state: dict[str, Any]) -> Self:
        """A copy stays in this process, so it shares the communicator."""
        copy = object.__new__(type(self))
        copy.__setstate__(state)
        if "comm" in self._parameters:
            copy._parameters["comm"] = self._parameters["comm"]
        return copy

    def __copy__(self) -> Self:
        return self._copy_with(self.__getstate__())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._copy_with(deepcopy(self.__getstate__(), memo))

    def predict(self, x: Any) -> Array:
        with self._answering() as model:
            return model.predict(x)

    def jacobian(self, x: Any) -> Array:
        """[rows, outputs, inputs], in the data's own units."""
        with self._answering() as model:
            return model.jacobian(x)

    def outside_range(self, x: Any) -> Array:
        """[rows, inputs]: which are below or above all those of the training data."""
        with self._answering() as model:
            return model.outside_range(x)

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
            input_tags=utils.InputTags(allow_nan=True, categorical=True, sparse=True, string=True),
        )


class Classifier(_Estimator):
    __doc__ = _Estimator.__doc__
    task = "classification"

    @property
    def classes_(self) -> Array:
        return cast(Classes, self.model_.encoding.target).label_array

    def predict_proba(self, x: Any) -> Array:
        with self._answering() as model:
            return model.predict_proba(x)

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

    def predict_interval(self, x: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper ends that hold this share of the true values."""
        with self._answering() as model:
            return model.predict_interval(x, coverage)

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """R2, as a mean over the targets."""
        target = self._fitted().encoding.target
        labels = without_blanks(as_labels(y), blanks_of(target))
        y = np.asarray(labels, np.float64).reshape(len(labels), -1)
        has_label = ~label_gaps(labels, target.missing).reshape(y.shape).any(1)
        weights = None if sample_weight is None else np.asarray(sample_weight)[has_label]
        answers = np.asarray(without_blanks(np.ma.array(self.predict(x)), blanks_of(target)))
        errors, y = (answers.reshape(y.shape) - y)[has_label], y[has_label]
        mean = partial(np.average, axis=0, weights=weights)
        return float(np.mean(1 - mean(errors**2) / mean((y - mean(y)) ** 2)))
