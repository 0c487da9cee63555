"""Small models of numbers, for the tests of what they answer beside a prediction."""

from pathlib import Path

import numpy as np
import pandas as pd

import hpcnn
from hpcnn import ops
from hpcnn.formats import model_file


def runs(rows, seed=0):
    """Inputs of very different sizes, of which one is skewed, and two outputs."""
    random = np.random.default_rng(seed)
    x = random.uniform([1e-9, 1e6, -1], [3e-9, 1e6 + 9, 1], (rows, 3))
    x = np.c_[x, random.lognormal(0, 2, rows)]
    return x, np.c_[1e4 * np.sin(x[:, 0] * 1e9) + 900 * x[:, 2], x[:, 3] * (x[:, 1] - 9e5)]


def frame_of(x):
    """With a time, whose cycles are inputs too, and gaps."""
    frame = pd.DataFrame(x, columns=["width", "pressure", "tilt", "flux"])
    frame["time"] = pd.to_datetime(1.6e9 + 4e6 * np.sin(1e3 * x[:, 2]), unit="s").round("s")
    frame.loc[5::17, "tilt"] = np.nan
    return frame


def numbers_of(frame):
    seconds = (frame.time - pd.Timestamp(0)).dt.total_seconds()
    return frame.assign(time=seconds).to_numpy(float)


def fitted(x, y, name="m", kind=hpcnn.Regressor, **options):
    """It is also saved."""
    usual = {} if "forward" in options else {"model": "mlp", "hidden": 20, "activation": "silu"}
    estimator = kind(**usual | {"steps": 10, "threads": 1} | options).fit(x, y)
    estimator.save(f"{name}.safetensors")
    return estimator


def saved(name="m"):
    return model_file.read(Path(f"{name}.safetensors"))


def every_operation(m, x, outputs):
    """Of those that a user's network may have. The last column of x is an id."""
    ids, h = x[:, -1], m.dense(x[:, :-1], "stem", 12, "gelu")
    positive = m.softplus(h) + 0.5
    names = ("relu", "leaky-relu", "tanh", "sigmoid", "silu", "sin", "cos", "abs", "exp")
    lines = m.reshape(m.layer_norm(h, "norm"), (-1, 4, 3))
    image = m.convolution(m.reshape(h, (-1, 3, 2, 2)), "image", 3, (3, 1), 1, "tanh")
    parts = [
        *(m.activate(h, name) for name in names),
        m.log(positive) / m.sqrt(positive) - positive**-1.5,
        m.maximum(h, 0.1) * m.minimum(m.parameter("free", (12,), 0.2, 0.3), h),
        m.softmax(lines @ m.transpose(lines)) @ m.dense(lines, "lines", 17, "relu", False),
        m.log_softmax(m.rms_norm(h, "rms")) @ m.parameter("matrix", (12, 2)),
        m.max_pool(m.convolution(lines, "filter", 2, 3, 2)),
        m.average_pool(image),
        m.slice(h, None, None, -1, -5) * m.mean(h, 1, True),
        m.embedding(ids, "table", 3, 4) * h[:, :3],
    ]
    flat = [m.reshape(part, (-1, int(np.prod(part.shape[1:])))) for part in parts]
    return m.dense(m.concatenate(flat), "head", outputs)


def fitted_with_every_operation():
    from tests.ops.ours import Ours

    def forward(tape, x, outputs):
        return ops.dropout(tape, every_operation(Ours(tape), x, outputs), 0.2)

    x = np.c_[np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 4]
    return x, fitted(x, x[:, :2] * [1, 50], forward=forward, scaling="none")


def command(name, *arguments):
    """In this process."""
    from hpcnn import config
    from hpcnn.config.flags import parse
    from hpcnn.parallel.world import World
    from hpcnn.tasks import files

    kind = getattr(config, f"{name.title()}Config")
    return getattr(files, f"{name}_files")(parse("", "", kind, map(str, arguments)), World.start())
