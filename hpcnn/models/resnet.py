"""The CIFAR network of He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition"."""

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.encoding import Encoding, Features
from hpcnn.data.image_features import ImageFeatures
from hpcnn.errors import UserError
from hpcnn.models import rows
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.images import AsImages, ImageMeans, Shortcut
from hpcnn.ops.normalised_convolution import NormalisedConvolution

BLOCKS_A_STAGE, MOST_CHANNELS = 3, 32


def _image_shape(features: Features) -> tuple[int, ...]:
    shape = features.shape if isinstance(features, ArrayFeatures) else []
    shape = [*shape, 1] if len(shape) == 2 else shape
    # Channels that come first would look like a very flat image.
    if len(shape) != 3 or shape[2] > MOST_CHANNELS or shape[0] <= 4 < shape[2]:
        raise UserError(
            "resnet20 needs a folder of images, or an x of [rows, height, width, channels]"
        )
    return tuple(map(int, shape))


def _block(tape: Tape, x: Tensor, name: str, width: int, stride: int) -> Tensor:
    around = x if (stride, width) == (1, x.width) else tape.apply(Shortcut(stride, width), x)
    x = tape.apply(NormalisedConvolution(f"{name}.first", width, stride), x)
    return tape.apply(NormalisedConvolution(f"{name}.second", width, 1), x, around)


def _record(config: ModelConfig, encoding: Encoding) -> Graph:
    widths = config.hidden
    if not widths or list(widths) != sorted(widths):
        raise UserError("for resnet20, --hidden is each stage's channels, which cannot fall")

    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        x = tape.apply(AsImages(_image_shape(encoding.features), config.augment or "none"), x)
        x = tape.apply(NormalisedConvolution("stem", widths[0], 1), x)
        for stage, width in enumerate(widths, 1):
            for block in range(1, BLOCKS_A_STAGE + 1):
                stride = 2 if stage > 1 and block == 1 else 1
                x = _block(tape, x, f"stage{stage}.block{block}", width, stride)
        pooled = ops.dropout(tape, tape.apply(ImageMeans(), x), config.dropout or 0.0)
        return ops.dense(tape, pooled, "output", outputs)

    return rows.record(forward, encoding)


def _defaults(encoding: Encoding, training_rows: int) -> dict[str, object]:
    return {"augment": "crop-flip" if isinstance(encoding.features, ImageFeatures) else "none"}


RESNET20 = Recipe(
    _record,
    ModelConfig(hidden=(16, 32, 64)),
    OptimizerConfig(weight_decay=1e-4, schedule="step", batch_size=128),
    epochs=30,
    source=DataConfig(scaling="channels"),
    own_options=("augment",),
    refused_options=("activation", "embedding"),
    defaults_for=_defaults,
)
