"""From a saved model of classes or numbers to the object that uses it."""

from hpcnn.data.encoding import Encoding
from hpcnn.errors import UserError
from hpcnn.formats.model_file import Saved, SavedGroup
from hpcnn.inference.cascade import Cascade, Rule
from hpcnn.inference.ensemble import Ensemble
from hpcnn.inference.model import Model, SingleModel
from hpcnn.models.recording import network_in
from hpcnn.models.rows import Forward


def model_of(
    saved: Saved, precision: str = "fp32", combine: str = "mean", forward: Forward | None = None
) -> Model:
    model = _uncalibrated(saved, precision, combine, forward)
    model.calibration = saved.calibration
    return model


def _uncalibrated(saved: Saved, precision: str, combine: str, forward: Forward | None) -> Model:
    if isinstance(saved, SavedGroup):
        members = [model_of(member, precision, combine, forward) for member in saved.members]
        if saved.rule:
            return Cascade(members[0], members[1], Rule(**saved.rule))
        return Ensemble(
            members, combine, len({one.architecture.loss for one in saved.singles()}) == 1
        )
    if not isinstance(saved.encoding, Encoding):
        raise UserError("this needs a model of classes or numbers, not one of text")
    network = network_in(saved, forward)
    return SingleModel(network, saved.encoding, saved.tensors, precision, saved.extent)
