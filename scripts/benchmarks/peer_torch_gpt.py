"""PyTorch's tokens a second on a language model, with learned positions and fused AdamW.

usage: peer_torch_gpt.py WORKLOAD [compile] [bf16]
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F
from workloads import LANGUAGE_MODELS, Shape, median_step_seconds


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, width = shape.heads, shape.width
        self.attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.attention_out = nn.Linear(width, width)
        self.feed_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width))
        self.feed_out = nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        three = self.attention_in(x).chunk(3, dim=2)
        heads = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in three)
        read = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attention_out(read.transpose(1, 2).flatten(2))
        return x + self.feed_out(F.gelu(self.feed_in(x)))


class Gpt(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(shape.vocabulary, shape.width))
        self.positions = nn.Parameter(torch.zeros(shape.context, shape.width))
        self.blocks = nn.Sequential(*(Block(shape) for _ in range(shape.layers)))
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        x = self.blocks(F.embedding(text[:, :-1], self.table) + self.positions)
        logits = F.linear(self.norm(x), self.table).flatten(0, 1)
        return F.cross_entropy(logits.float(), text[:, 1:].flatten())


def main(name: str, *modes: str) -> None:
    torch.set_flush_denormal(True)
    model = Gpt(shape := LANGUAGE_MODELS[name])
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    forward = torch.compile(model) if "compile" in modes else model
    texts = torch.randint(shape.vocabulary, (16, shape.sequences, shape.context + 1))

    def run_steps(steps: int) -> None:
        for step in range(steps):
            with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in modes):
                loss = forward(texts[step % 16])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    print(shape.batch / median_step_seconds(run_steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
