"""Whole jobs as a PyTorch user would write them: read, train, validate and save; or predict.

usage: peer_job.py train DATA MODEL EPOCHS BATCH, or peer_job.py predict DATA MODEL OUT.csv
DATA is a .npz file, for a 256-128 network, or a folder of class folders, for ResNet-20.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch_models import adam_for, resnet20, stack


def read(path: Path) -> tuple[torch.Tensor, torch.Tensor]:
    if path.is_file():
        x, y = map(np.load(path).get, "xy")
        return torch.from_numpy((x - x.mean(axis=0)) / x.std(axis=0)), torch.from_numpy(y)
    from PIL import Image

    files = sorted(path.glob("*/*"))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        x = torch.from_numpy(np.stack(list(pool.map(lambda f: np.asarray(Image.open(f)), files))))
    y = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    return x.permute(0, 3, 1, 2) / 128 - 1, torch.from_numpy(y)


@torch.inference_mode()
def outputs(model: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    return torch.cat([model.eval()(part) for part in x.split(1024 if x.ndim == 2 else 32)])


def train(data: str, saved: str, epochs: str, batch: str) -> None:
    (x, y), best = read(Path(data)), -1.0
    classes, order = int(y.max()) + 1, torch.randperm(len(y))
    valid, kept = order.tensor_split([len(y) // 10])
    model = (
        stack([x.shape[1], 256, 128, classes], torch.nn.ReLU) if x.ndim == 2 else resnet20(classes)
    )
    (optimizer,) = adam_for(model)
    for _ in range(int(epochs)):
        model.train()
        for rows in kept[torch.randperm(len(kept))].split(int(batch)):
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
        if (score := (outputs(model, x[valid]).argmax(1) == y[valid]).float().mean()) > best:
            best = float(score)
            torch.save(model, saved)


def predict(data: str, saved: str, out: str) -> None:
    import pyarrow as pa
    from pyarrow.csv import write_csv

    shares = outputs(torch.load(saved, weights_only=False), read(Path(data))[0]).softmax(1).numpy()
    columns = {f"p_{number}": column for number, column in enumerate(shares.T)}
    write_csv(pa.table({"prediction": shares.argmax(axis=1), **columns}), out)


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    {"train": train, "predict": predict}[sys.argv[1]](*sys.argv[2:])
