"""Wide&Deep (Cheng and others, 2016) and DeepFM (Guo and others, 2017).

Both add a weight for each id to a deep network over the ids' embeddings. DeepFM also adds the dot
products of all pairs of embeddings.
"""

from dataclasses import dataclass

from hpcnn import ops
from hpcnn.data.rows import Rows
from hpcnn.errors import UserError
from hpcnn.models.mlp import Mlp
from hpcnn.models.network import RowNetwork
from hpcnn.ops import Tape, Tensor
from hpcnn.ops.inputs import embed, expand
from hpcnn.ops.selection import add_to_last, last_columns

BOUND = 0.0173  # a standard deviation of 0.01


@dataclass(frozen=True)
class Factorised(RowNetwork):
    deep: Mlp
    embedding: int
    has_pairs: bool

    def __post_init__(self) -> None:
        if not self.encoding.features.vocabularies:
            raise UserError("deepfm and wide-deep need a table, with columns to embed")

    @property
    def beyond_cannon(self) -> str:
        return f"the embeddings of {'deepfm' if self.has_pairs else 'wide-deep'}"

    def __call__(self, tape: Tape, rows: Rows) -> Tensor:
        assert rows.ids is not None
        features, target = self.encoding.features, self.encoding.target
        shape = sum(features.vocabularies), self.embedding + 1
        x = expand(tape, rows.x, features.expansion)
        x, pooled = embed(tape, x, rows.ids, shape, self.embedding, BOUND)
        deep = self.deep(tape, x, target.width)
        shallow = pooled if self.has_pairs else last_columns(tape, pooled, 1)
        if target.is_one_score:
            return add_to_last(tape, deep, shallow)
        return ops.add(tape, deep, ops.dense(tape, shallow, "shallow", target.width))
