"""Wide&Deep (Cheng and others, 2016) and DeepFM (Guo and others, 2017).

Both add a weight for each id to a deep network over the ids' embeddings. DeepFM also adds the dot
products of all pairs of embeddings.
"""

from functools import partial

import numpy as np

from hpcnn import ops
from hpcnn.autodiff.graph import Graph
from hpcnn.config import DataConfig, ModelConfig, OptimizerConfig
from hpcnn.data.encoding import Encoding
from hpcnn.errors import UserError
from hpcnn.models import rows
from hpcnn.models.mlp import Mlp
from hpcnn.models.recipe import Recipe
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.embeddings import EmbeddedColumns

BOUND = 0.0173  # a standard deviation of 0.01


def _record(config: ModelConfig, encoding: Encoding, has_pairs: bool) -> Graph:
    if not encoding.features.vocabularies:
        raise UserError("deepfm and wide-deep need a table, with columns to embed")

    def forward(tape: Tape, x: Tensor, outputs: int) -> Tensor:
        factors = config.embedding or rows.EMBEDDING_WIDTH
        embed = EmbeddedColumns("embedding", factors, factors + 1, BOUND)
        x, pooled = tape.apply_all(embed, x, ops.category_ids(tape))
        deep, shallow = Mlp.of(config)(tape, x, outputs), pooled if has_pairs else pooled[:, -1:]
        if not encoding.target.is_one_score:
            return deep + ops.dense(tape, shallow, "shallow", outputs)
        onto_last = np.zeros((shallow.width, outputs))
        onto_last[:, -1] = 1
        return deep + shallow @ onto_last

    return rows.record(forward, encoding)


DEEPFM, WIDE_DEEP = (
    Recipe(
        partial(_record, has_pairs=has_pairs),
        ModelConfig(hidden=(400, 400, 400), activation="relu", dropout=0.5, embedding=10),
        OptimizerConfig(lr=0.001, weight_decay=0),
        source=DataConfig(embed="all"),
    )
    for has_pairs in (True, False)
)
