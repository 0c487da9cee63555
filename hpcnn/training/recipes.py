"""Each model's own defaults."""

from dataclasses import dataclass
from typing import Any

from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig


@dataclass(frozen=True)
class Recipe:
    """What a recipe leaves open is decided from the data."""

    network: ModelConfig
    update: OptimizerConfig = OptimizerConfig()
    epochs: int | None = None
    batch_factor: int = 1  # of the batch that the data suggests
    strategy: str = "auto"
    source: DataConfig = DataConfig()
    own_options: tuple[str, ...] = ()  # that the other models refuse
    refused_options: tuple[str, ...] = ()

    def takes(self, option: str) -> bool:
        is_special = any(option in recipe.own_options for recipe in RECIPES.values())
        return option in self.own_options if is_special else option not in self.refused_options


def _network(hidden: tuple[int, ...], **more: Any) -> ModelConfig:
    return ModelConfig(**{"hidden": hidden, "activation": "relu", **more})


def _npt(*hidden: int) -> Recipe:
    """From "On the Performance of Network Parallel Training in Artificial Neural Networks"."""
    update = OptimizerConfig("sgd", weight_decay=1e-6)
    return Recipe(_network(hidden, activation="leaky-relu"), update, strategy="cannon")


_CLICKS = Recipe(
    _network((400, 400, 400), dropout=0.5, embedding=10),
    OptimizerConfig(lr=0.001, weight_decay=0),
    source=DataConfig(embed="all"),
)

RECIPES = {
    "mlp": Recipe(_network((256, 128))),
    "npt-1": _npt(128),
    "npt-2": _npt(128, 128),
    "npt-big": _npt(256, 256),
    "resnet20": Recipe(
        ModelConfig(hidden=(16, 32, 64)),
        OptimizerConfig(weight_decay=1e-4, schedule="step", batch_size=128),
        epochs=30,
        source=DataConfig(scaling="channels"),
        own_options=("augment",),
        refused_options=("activation", "embedding"),
    ),
    "deepfm": _CLICKS,
    "wide-deep": _CLICKS,
    "moe": Recipe(
        _network((128, 512, 512), experts=8, active_experts=1),
        batch_factor=4,
        own_options=("experts", "active_experts"),
    ),
    "seq2seq": Recipe(
        ModelConfig(hidden=(512,), embedding=256, dropout=0.25, cell="lstm"),
        OptimizerConfig(lr=0.003, clip=1, schedule="linear", warmup=100, batch_size=1280),
        epochs=10,
        source=DataConfig(tokens="subwords"),
        own_options=("cell", "softmax_sample", "tokens", "vocabulary"),
        refused_options=("activation", "task", "threshold", "class_weight"),
    ),
}


def model_name(given: ModelConfig, is_synthetic: bool = False, is_images: bool = False) -> str:
    return given.model or ("npt-big" if is_synthetic else "resnet20" if is_images else "mlp")
