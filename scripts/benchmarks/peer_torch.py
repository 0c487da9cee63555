"""PyTorch's samples a second, with batches in memory and the fused optimizer.

usage: peer_torch.py WORKLOAD [compile] [bf16]
"""

import sys
from itertools import pairwise

import torch
from torch import nn
from workloads import WORKLOADS, Workload, median_step_seconds


def network(workload: Workload) -> nn.Module:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(workload.widths):
        layers += [nn.Linear(fan_in, fan_out), nn.LeakyReLU() if workload.npt_model else nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def main(name: str, *modes: str) -> None:
    workload = WORKLOADS[name]
    torch.set_flush_denormal(True)
    model = network(workload)
    inputs = [torch.rand(workload.batch, workload.widths[0]) for _ in range(16)]
    if workload.npt_model:
        optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)
        targets, loss = [x / 2 for x in inputs], nn.functional.mse_loss
    else:
        optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
        targets = [torch.randint(workload.widths[-1], (workload.batch,)) for _ in inputs]
        loss = nn.functional.cross_entropy
    forward = torch.compile(model) if "compile" in modes else model

    def run_steps(steps: int) -> None:
        for step in range(steps):
            with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in modes):
                outputs = forward(inputs[step % 16])
            loss(outputs.float(), targets[step % 16]).backward()
            optimizer.step()
            optimizer.zero_grad()

    print(workload.batch / median_step_seconds(run_steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
