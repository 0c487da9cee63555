"""The CIFAR network of He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition"."""

from dataclasses import dataclass
from functools import cached_property

from hpcnn import ops
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.models.network import RowNetwork
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.convolution import convolution
from hpcnn.ops.images import Plane, as_images, mean_pool, shortcut
from hpcnn.ops.inputs import expand

BLOCKS_A_STAGE, MOST_CHANNELS = 3, 32


@dataclass(frozen=True)
class ResNet(RowNetwork):
    widths: tuple[int, ...]
    dropout: float
    augment: str

    inference_rows = 32
    normalises = True

    def __post_init__(self) -> None:
        if not self.widths or list(self.widths) != sorted(self.widths):
            raise UserError("for resnet20, --hidden is each stage's channels, which cannot fall")

    @property
    def beyond_cannon(self) -> str:
        return "the convolutions of resnet20"

    @cached_property
    def plane(self) -> Plane:
        features = self.encoding.features
        shape = features.shape if isinstance(features, ArrayFeatures) else []
        shape = [*shape, 1] if len(shape) == 2 else shape
        # Channels that come first would look like a very flat image.
        if len(shape) != 3 or shape[2] > MOST_CHANNELS or shape[0] <= 4 < shape[2]:
            raise UserError(
                "resnet20 needs a folder of images, or an x of [rows, height, width, channels]"
            )
        return Plane(*shape)

    @cached_property
    def blocks(self) -> list[tuple[str, int, int]]:
        """Each one's name, channels and stride."""
        return [
            (f"stage{stage}.block{block}", width, 2 if stage > 1 and block == 1 else 1)
            for stage, width in enumerate(self.widths, 1)
            for block in range(1, BLOCKS_A_STAGE + 1)
        ]

    def __call__(self, tape: Tape, rows: Rows) -> Tensor:
        pixels = expand(tape, rows.x, self.encoding.features.expansion)
        x = convolution(
            tape, as_images(tape, pixels, self.plane, self.augment), "stem", self.widths[0]
        )
        for name, width, stride in self.blocks:
            around = shortcut(tape, x, stride, width)
            x = convolution(tape, x, f"{name}.first", width, stride)
            x = convolution(tape, x, f"{name}.second", width, residual=around)
        pooled = ops.dropout(tape, mean_pool(tape, x), self.dropout)
        return ops.dense(tape, pooled, "output", self.encoding.target.width)
