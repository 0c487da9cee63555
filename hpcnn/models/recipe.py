"""What --model names: how to record a network, and its own defaults."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.config.catalogue import MODELS
from hpcnn.config.options import Group
from hpcnn.data.encoding import Encoding


@dataclass(frozen=True)
class Recipe:
    """What a recipe leaves open is decided from the data."""

    record: Callable[[ModelConfig, Any], Graph]  # from the options, and the data's encoding
    network: ModelConfig
    update: OptimizerConfig = OptimizerConfig()
    epochs: int | None = None
    steps_for: Callable[[int], int] | None = None  # or about so many, from the training rows
    warming_share: float = 0  # of the run, in which the rate rises
    decay_for: Callable[[int], float] | None = None  # SOAP's weight decay, from the training rows
    batch_factor: int = 1  # of the batch that the data suggests
    epoch_steps: int = 64  # at least, unless the batch would be tiny
    strategy: str = "auto"
    source: DataConfig = DataConfig()
    own_options: tuple[str, ...] = ()  # that the other models refuse
    refused_options: tuple[str, ...] = ()
    learns_from: type = Encoding
    defaults_for: Callable[[Any, int], dict[str, Any]] = lambda encoding, training_rows: {}
    fits_temperature: bool = False  # of the logits, on the validation rows
    space: tuple[str, ...] = ()  # what `tune` tries, in place of the usual for those options

    def suited_to(self, encoding: Any, training_rows: int) -> "Recipe":
        """With the defaults that follow from the data."""
        found = self.defaults_for(encoding, training_rows)

        def filled(group: Group) -> Group:
            return replace(group, **{name: found[name] for name in found.keys() & vars(group)})

        epochs = found.get("epochs", self.epochs)
        return replace(
            self, network=filled(self.network), update=filled(self.update), epochs=epochs
        )

    def takes(self, option: str) -> bool:
        is_special = any(option in recipe_of(name).own_options for name in MODELS)
        return option in self.own_options if is_special else option not in self.refused_options


def recipe_of(model: str | None) -> Recipe:
    """One's own network has the defaults of mlp."""
    recipe: Recipe = resolve_name(MODELS.get(str(model), MODELS["mlp"]))
    return recipe


def model_name(given: ModelConfig, is_synthetic: bool = False, is_images: bool = False) -> str:
    return given.model or ("npt-big" if is_synthetic else "resnet20" if is_images else "mlp")
