"""PyTorch's samples a second, with batches in memory and the fused optimizer.

usage: peer_torch.py WORKLOAD [compile] [bf16]
"""

import sys

import torch
from torch import nn
from torch_models import DeepFM, Gated, adam_for, resnet20, stack
from workloads import FEATURES, FIELDS, WORKLOADS, Workload, median_step_seconds


def batch_of(workload: Workload) -> tuple[torch.Tensor, torch.Tensor]:
    rows = workload.batch
    if workload.model == "deepfm":  # a few ids are frequent and most are rare, as in click logs
        each = FEATURES // FIELDS
        ids = (each ** torch.rand(rows, FIELDS)).long() - 1 + each * torch.arange(FIELDS)
        return ids, (torch.rand(rows, 1) < 0.25).float()
    if workload.model == "resnet20":
        return torch.rand(rows, *workload.widths).permute(0, 3, 1, 2), torch.randint(10, (rows,))
    x = torch.rand(rows, workload.widths[0])
    if workload.model == "gated":
        return x, torch.randn(rows, 1)
    return x, x / 2 if workload.is_npt else torch.randint(workload.widths[-1], (rows,))


def main(name: str, *modes: str) -> None:
    workload = WORKLOADS[name]
    torch.set_flush_denormal(True)
    inputs, targets = zip(*(batch_of(workload) for _ in range(16)), strict=True)
    model: nn.Module = stack(workload.widths, nn.LeakyReLU if workload.is_npt else nn.ReLU)
    loss = nn.functional.mse_loss if workload.is_npt else nn.functional.cross_entropy
    if workload.model == "resnet20":
        model = resnet20()
    elif workload.model == "deepfm":
        model, loss = DeepFM(FEATURES, FIELDS), nn.functional.binary_cross_entropy_with_logits
    elif workload.model == "gated":
        model, loss = Gated(*workload.widths), nn.functional.l1_loss
    optimizers = adam_for(model)
    if workload.is_npt:
        optimizers = [torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)]
    forward = torch.compile(model) if "compile" in modes else model

    def run_steps(steps: int) -> None:
        for step in range(steps):
            with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in modes):
                outputs = forward(inputs[step % 16])
            loss(outputs.float(), targets[step % 16]).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    print(workload.batch / median_step_seconds(run_steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
