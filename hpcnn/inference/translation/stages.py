"""A translator's graph, as the part that a search runs once and the part that it runs each step."""

from dataclasses import dataclass, replace

import numpy as np

from hpcnn.autodiff.graph import Graph, Node
from hpcnn.autodiff.operation import Operation, Spec
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.program import Program
from hpcnn.autodiff.values import Value
from hpcnn.models.sentences import SentenceProgram
from hpcnn.ops.dense import Dense
from hpcnn.ops.dropout import Dropout
from hpcnn.ops.rows import take_rows
from hpcnn.ops.sequences import TARGET, Reverse
from hpcnn.ops.words import LookUp

PRECOMPUTED_WORDS = 8192


@dataclass(frozen=True, eq=False)
class WordProducts(Operation, stored_as=""):
    """A layer that sees a word alone, with its results for the commonest words kept."""

    look_up: LookUp
    layer: Dense

    def result(self) -> Spec:
        return self.layer.result(self.look_up.result())

    def forward(self, run: Pass) -> Value:
        look_up, words = self.look_up, self.look_up.words(run)

        def precompute() -> Value:
            own = Pass(run.parameters, run.layout)
            common = np.arange(min(PRECOMPUTED_WORDS, look_up.count - look_up.first_row))
            return self.layer.forward(own, look_up.vectors(own, common))

        if len(words) and words.max() < PRECOMPUTED_WORDS:
            return take_rows(run, run.parameters.derived(self.layer.name, precompute), words)
        return self.layer.forward(run, look_up.vectors(run, words))


def _with_word_products(graph: Graph) -> list[Node]:
    words: dict[int, LookUp] = {}  # the tensors that are only words' vectors
    nodes = []
    for node in graph.nodes:
        source = words.get(node.inputs[0]) if node.inputs else None
        match node.operation:
            case LookUp() as look_up:
                words[node.results[0]] = look_up
            case Dropout() if source:
                words[node.results[0]] = source
            case Reverse() if source:
                words[node.results[0]] = replace(source, is_reversed=not source.is_reversed)
            case Dense() as layer if source:
                node = Node(WordProducts(source, layer), (), node.results)
        nodes.append(node)
    return nodes


class Stages:
    def __init__(self, graph: Graph) -> None:
        self.whole, nodes = (
            SentenceProgram(graph),
            graph.needed(_with_word_products(graph)),
        )
        each_step = [node for node in nodes if graph.specs[node.results[0]].rows == TARGET]
        self.encoder = Program(graph, (node for node in nodes if node not in each_step))
        self.decoder = Program(graph, each_step)
