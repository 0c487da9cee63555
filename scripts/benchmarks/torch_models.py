"""hpcnn's models, as a PyTorch user would write them."""

from itertools import pairwise

import torch
from torch import nn


def stack(widths: list[int], activation: type[nn.Module], dropout: float = 0) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), activation(), *[nn.Dropout(dropout)] * bool(dropout)]
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


def normalised(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.side = (outputs - inputs) // 2
        self.first = normalised(inputs, outputs, 2 if self.side else 1)
        self.second = normalised(outputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.second(self.first(x).relu_())
        if self.side:
            x = nn.functional.pad(x[..., ::2, ::2], [0] * 4 + [self.side] * 2)
        return (y + x).relu_()


def resnet20(classes: int = 10) -> nn.Module:
    blocks = (Block(*pair) for pair in pairwise([16, *sorted([16, 32, 64] * 3)]))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes)
    model = nn.Sequential(normalised(3, 16), nn.ReLU(inplace=True), *blocks, *head)
    return model.to(memory_format=torch.channels_last)


class DeepFM(nn.Module):
    def __init__(self, features: int, fields: int) -> None:
        super().__init__()
        self.vectors, self.weights = (nn.Embedding(features, n, sparse=True) for n in (10, 1))
        for table in (self.vectors, self.weights):
            nn.init.normal_(table.weight, std=0.01)
        self.deep = stack([10 * fields, 400, 400, 400, 1], nn.ReLU, 0.5)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        v = self.vectors(ids)
        pairs = (v.sum(1) ** 2 - (v**2).sum(1)).sum(1, keepdim=True) / 2
        return self.deep(v.flatten(1)) + pairs + self.weights(ids).sum(1)


class Gated(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.stem, self.norm = nn.Linear(inputs, width), nn.LayerNorm(width)
        self.gate, self.head = nn.Linear(inputs, width), nn.Linear(width, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.norm(nn.functional.gelu(self.stem(x)))
        return self.head(h * nn.functional.silu(self.gate(x)) + 0.5 * h)


def adam_for(model: nn.Module) -> list[torch.optim.Optimizer]:
    tables = {m.weight for m in model.modules() if isinstance(m, nn.Embedding) and m.sparse}
    dense = torch.optim.Adam([p for p in model.parameters() if p not in tables], 1e-3, fused=True)
    return [dense, torch.optim.SparseAdam(list(tables), 1e-3)] if tables else [dense]
