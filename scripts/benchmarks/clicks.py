"""DeepFM's AUC beside PyTorch's, on clicks with planted pairwise effects, in Criteo's format."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import train
from sklearn.metrics import roc_auc_score
from torch_models import DeepFM, adam_for

ROWS, HELD_OUT, EPOCHS, BATCH = 220_000, 20_000, 4, 1024
COUNTS, CATEGORIES, VALUES, PAIRS = 13, 26, 60, 8


def clicks() -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and the same as small whole numbers."""
    random = np.random.default_rng(0)
    ids = (VALUES ** random.random((ROWS, COUNTS + CATEGORIES))).astype(int)
    ids[:, :COUNTS] %= 12
    ids[random.random(ids.shape) < 0.12] = 0  # empty
    vectors = random.normal(0, 0.6, (2 * PAIRS, VALUES, 3))[
        np.arange(2 * PAIRS), ids[:, -2 * PAIRS :]
    ]
    logits = (vectors[:, ::2] * vectors[:, 1::2]).sum((1, 2)) + 0.05 * ids[:, 0] - 2
    codes = np.array(["", *(f"{code:08x}" for code in random.integers(2**32, size=VALUES))])
    counts = np.where(ids[:, :COUNTS], (ids[:, :COUNTS] - 2).astype(str), "")
    clicked = random.random((ROWS, 1)) < 1 / (1 + np.exp(-logits[:, None]))
    return pd.DataFrame(
        np.hstack([clicked.astype(int).astype(str), counts, codes[ids[:, COUNTS:]]])
    ), ids


def peer_auc(ids: np.ndarray, clicked: np.ndarray) -> float:
    """The best of the epochs, with the same falling rate."""
    x, y = torch.tensor(ids + VALUES * np.arange(ids.shape[1])), torch.tensor(clicked)[:, None]
    model, rows, scores = DeepFM(VALUES * ids.shape[1], ids.shape[1]), ROWS - HELD_OUT, []
    optimizers, steps = adam_for(model), EPOCHS * -(-rows // BATCH)
    schedules = [torch.optim.lr_scheduler.CosineAnnealingLR(o, steps) for o in optimizers]
    for _ in range(EPOCHS):
        for batch in torch.randperm(rows).split(BATCH):
            torch.nn.functional.binary_cross_entropy_with_logits(
                model.train()(x[batch]), y[batch]
            ).backward()
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        scores.append(roc_auc_score(y[rows:], model.eval()(x[rows:]).detach()))
    return max(scores)


def main() -> None:
    table, ids = clicks()
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "train.txt"), Path(folder, "valid.txt")
        for file, part in zip(files, (table[:-HELD_OUT], table[-HELD_OUT:]), strict=True):
            part.to_csv(file, sep="\t", header=False, index=False)
        flags = ["--data", files[0], "--valid", files[1], "--target", 0, "--cache-dir", folder]
        for model in ("deepfm", "wide-deep"):
            summary = train(*flags, "--model", model, "--epochs", EPOCHS, "--batch-size", BATCH)[0]
            print(f"hpcnn {model}: AUC {summary['valid']['auc']:.4f}", flush=True)
    torch.manual_seed(0)
    print(f"PyTorch DeepFM: AUC {peer_auc(ids, table[0].to_numpy().astype(np.float32)):.4f}")


if __name__ == "__main__":
    main()
