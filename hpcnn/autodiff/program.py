"""Running a graph."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from hpcnn.autodiff.graph import Graph, Node
from hpcnn.autodiff.operation import Placement
from hpcnn.autodiff.parameters import Parameter, Parameters
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value

_Starts = dict[int, list[tuple[int, list[Parameter]]]]  # the buckets that begin at each step


class _Step(NamedTuple):
    forward: Callable[..., Any]
    inputs: tuple[int, ...]
    results: int | slice


def _on_a_copy(forward: Callable[..., Any], place: int) -> Callable[..., Any]:
    def safely(run: Pass, *inputs: Value) -> Any:
        x = inputs[place]
        copy = Value(run.copy(x.data), x.block, x.needs_grad)
        run.record(copy, lambda dy: run.add_gradient(x, dy))
        return forward(run, *inputs[:place], copy, *inputs[place + 1 :])

    return safely


class Program:
    """A graph, or some of its nodes, ready to run."""

    def __init__(self, graph: Graph, nodes: Iterable[Node] | None = None) -> None:
        self.graph, self._nodes = graph, list(graph.nodes if nodes is None else nodes)
        self._readers = Counter([graph.output, *(n for node in graph.nodes for n in node.inputs)])
        self._steps = list(map(self._step, self._nodes))
        self.is_replayable = all(n.operation.is_replayable(*graph.specs_of(n)) for n in self._nodes)
        self._starts: _Starts | None = None
        # For a grid: each step's placement, and which of its inputs have rows.
        self._placements = [
            (node.operation.placement(*specs), [bool(spec.rows) for spec in specs])
            for node in self._nodes
            for specs in [graph.specs_of(node)]
        ]

    def _step(self, node: Node) -> _Step:
        operation, inputs, results = node
        forward, place = operation.forward, operation.overwrites
        if place is not None and not self._may_overwrite(inputs[place]):
            forward = _on_a_copy(forward, place)
        return _Step(
            forward, inputs, slice(results.start, results.stop) if results[1:] else results.start
        )

    def _may_overwrite(self, tensor: int) -> bool:
        maker = next((node for node in self.graph.nodes if tensor in node.results), None)
        return self._readers[tensor] == 1 and bool(maker and maker.operation.gives_up_its_result)

    def _find_buckets(self, parameters: Parameters, spans: list[range]) -> _Starts:
        """Parameters lie in the order of their first use."""
        uses: dict[str, int] = {}
        for number, node in enumerate(self._nodes):
            for declared in node.operation.parameters(*self.graph.specs_of(node)):
                uses.setdefault(declared.name, number)
        starts: _Starts = {}
        step = len(self._nodes) - 1
        for number in reversed(range(len(spans) if uses else 0)):  # a loss has no parameters
            first = parameters.table_size
            members = [p for p in parameters.dense_ones if p.start - first in spans[number]]
            # Nodes that nothing needs may be left out, so a bucket waits for all that follow it.
            step = min([step, *(uses.get(p.name, step) for p in members)])
            starts.setdefault(step, []).insert(0, (number, members))
        return starts

    def start(self, **inputs: Value) -> list[Any]:
        """A place for each tensor's value."""
        values: list[Any] = [None] * len(self.graph.specs)
        for name, value in inputs.items():
            values[self.graph.inputs[name]] = value
        return values

    def advance(self, run: Pass, values: list[Any]) -> None:
        buckets = run.buckets if run.training else None
        if not (buckets or run.layout.is_grid):
            for forward, inputs, results in self._steps:
                values[results] = forward(run, *[values[number] for number in inputs])
            return
        if buckets and self._starts is None:
            self._starts = self._find_buckets(run.parameters, buckets.spans)
        for number, (forward, inputs, results) in enumerate(self._steps):
            if buckets and self._starts:
                for bucket in self._starts.get(number, ()):
                    run.mark_bucket(buckets, *bucket)
            operands, (placement, have_rows) = [values[n] for n in inputs], self._placements[number]
            blocks = {x.block for x, has_rows in zip(operands, have_rows, strict=True) if has_rows}
            if placement is Placement.ROWS or len(blocks) > 1:
                operands = [run.layout.whole_rows(run, x) for x in operands]
            values[results] = forward(run, *operands)

    def __call__(self, run: Pass, **inputs: Value) -> Value:
        """The graph's output, in whole rows."""
        self.advance(run, values := self.start(**inputs))
        return run.layout.whole_rows(run, values[self.graph.output])
