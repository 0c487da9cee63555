"""Each network of a model as two C functions, which add its share to one row's results.

For a target on a log scale, those are the logarithms of the values, and their derivatives.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hpcnn.autodiff.graph import Graph
from hpcnn.data.encoding import Encoding
from hpcnn.data.image_features import ImageFeatures
from hpcnn.data.table.columns import TableFeatures
from hpcnn.data.target import Values
from hpcnn.errors import UserError
from hpcnn.formats.model_file import Saved, SavedModel
from hpcnn.inference.tangents import plain_answers, tangent_graph
from hpcnn.inference.variables import owners_of, places_among, variables_of
from hpcnn.interop import c_operations
from hpcnn.interop.c_builder import Source, loop
from hpcnn.interop.c_inputs import encoder_of
from hpcnn.kernels import Array
from hpcnn.models.recording import network_in

PARAMETERS = "const double *raw, double *sums"


class Written(NamedTuple):
    name: str  # of the function
    stack_bytes: int


class Member:
    def __init__(self, saved: SavedModel, share: float) -> None:
        encoding = saved.encoding
        if not isinstance(encoding, Encoding) or isinstance(encoding.features, ImageFeatures):
            raise UserError("C takes rows of numbers, and this model takes text or images")
        self.features, self.target = features, target = encoding.features, encoding.target
        if isinstance(features, TableFeatures) and features.categories:
            raise UserError(
                f"C takes rows of numbers, and {features.categories[0].name!r} is a category: "
                "train with it in --numeric or --ignore, or export to .onnx"
            )
        self._tensors, self._variables = saved.tensors, variables_of(features)
        self._graph = plain_answers(network_in(saved).graph, target)
        self.input_names = [variable.name for variable in self._variables]
        self.is_log: Array = np.zeros(target.width, bool)
        self._gains, self._offsets = np.full(target.width, share), np.zeros(target.width)
        if isinstance(target, Values):
            self._gains, self._offsets = share * np.array([target.scale, target.mean])
            self.is_log = target.is_log

    def _code(self, source: Source, graph: Graph, inputs: Sequence[str]) -> c_operations.Code:
        """Which starts by encoding the raw row."""
        code = c_operations.write(source, graph, self._tensors)
        width, fields = max(self.features.expansion.width, 1), len(self.features.vocabularies) or 1
        encode = encoder_of(source, self.features, places_among(inputs, self.input_names).tolist())
        code.stack_values += 3 * width + fields
        code.once[:0] = [
            f"float x[{width}], slopes[{width}], ids[{fields}];",
            f"{encode}(raw, x, slopes, ids);",
        ]
        return code

    def write_answers(self, source: Source, inputs: Sequence[str]) -> Written:
        code = self._code(source, self._graph, inputs)
        gains, offsets = (source.constant(each, "double") for each in (self._gains, self._offsets))
        add = f"sums[i] += {code.output}[i] * {gains}[i] + {offsets}[i];"
        lines = [*code.once, loop("i", self.target.width, add)]
        return Written(source.function("add_answers", PARAMETERS, lines), 4 * code.stack_values)

    def write_slopes(self, source: Source, inputs: Sequence[str]) -> Written:
        code = self._code(source, tangent_graph(self._graph), inputs)
        width = self.features.expansion.width
        owners = source.constant(owners_of(self._variables, width), "int")
        places = source.constant(places_among(inputs, self.input_names), "int")
        units = source.constant([variable.unit for variable in self._variables], "double")
        term = f"{code.output}[i] * ({source.constant(self._gains, 'double')}[i] / {units}[v])"
        place = f"sums[(size_t)i * {len(inputs)} + (size_t){places}[v]]"
        along_a_variable = [
            f"float dx[{width + 1}];",
            loop("i", width, f"dx[i] = {owners}[i] == v ? slopes[i] : 0;"),
            "(void)dx;",  # which the answers may not depend on
            *code.for_each_dx,
            loop("i", self.target.width, f"{place} += {term};"),
        ]
        lines = [*code.once, loop("v", len(self._variables), *along_a_variable)]
        return Written(source.function("add_slopes", PARAMETERS, lines), 4 * code.stack_values)


def members_of(saved: Saved, share: float = 1.0) -> Iterator[Member]:
    if isinstance(saved, SavedModel):
        yield Member(saved, share)
    elif saved.rule:
        raise UserError("a cascade cannot be exported: export its members")
    else:
        for member in saved.members:
            yield from members_of(member, share / len(saved.members))
