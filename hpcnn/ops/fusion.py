"""Neighbouring elementwise operations as one, which passes over memory once each way."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from hpcnn.autodiff.graph import Graph, Node
from hpcnn.autodiff.operation import Operation, Placement, Spec
from hpcnn.autodiff.passes import Pass
from hpcnn.autodiff.values import Value
from hpcnn.kernels import Array
from hpcnn.kernels.backend import Link
from hpcnn.ops.arithmetic import EXTREMES, Arithmetic
from hpcnn.ops.free import Constant
from hpcnn.ops.functions import Function, kernel_of

MOST_NODES = 10  # so that the kernel's registers are enough


class _Writer:
    """Writes links. Registers are the inputs, the other arrays, the constants, and then scratch."""

    def __init__(self, fused: "Fused", arrays: int) -> None:
        self.arrays, self.constants = arrays, [1.0, -1.0, *fused.constants.values()]
        self.one, self.minus_one = arrays, arrays + 1
        self.at = dict(zip(fused.inputs, count())) | dict(zip(fused.constants, count(arrays + 2)))
        self.fresh, self.links = count(arrays + len(self.constants)), list[Link]()

    def link(
        self, kind: str, a: int, b: int, out: int | None = None, accumulate: bool = False
    ) -> int:
        self.links.append(Link(kind, a, b, next(self.fresh) if out is None else out, accumulate))
        return self.links[-1].out

    def forward(self, node: Node, out: int | None = None) -> Link:
        operands = [self.at[number] for number in node.inputs]
        if isinstance(node.operation, Function):
            name, slope = kernel_of(node.operation.name)
            self.link(name, operands[0], next(self.fresh), out)
            self.links[-1] = self.links[-1]._replace(slope=slope)
        elif isinstance(node.operation, Arithmetic):
            self.link(node.operation.kind, operands[0], operands[1], out)
        self.at[node.results[0]] = self.links[-1].out
        return self.links[-1]

    def derivatives(self, link: Link) -> list[tuple[str, int]]:
        """For each operand: what the result's gradient is multiplied or divided by."""
        match link.kind:
            case "add" | "subtract":
                sign = self.one if link.kind == "add" else self.minus_one
                return [("multiply", self.one), ("multiply", sign)]
            case "multiply":
                return [("multiply", link.b), ("multiply", link.a)]
            case "divide":
                ratio = self.link("divide", link.out, link.b)
                return [
                    ("divide", link.b),
                    ("multiply", self.link("multiply", ratio, self.minus_one)),
                ]
        return [("multiply", link.b)]

    def compiled(self, run: Pass) -> Callable[..., None]:
        """Without the links that no array depends on."""
        wanted, kept = set(range(self.arrays)), []
        for link in reversed(self.links):
            if link.out in wanted or (link.is_function and link.b in wanted):
                wanted |= {link.a, link.b}
                kept.append(link)
        return run.kernels.chain(kept[::-1], self.arrays, self.constants)


@dataclass(frozen=True, eq=False)
class Fused(Operation, stored_as=""):
    """Its backward pass works out again what it needs, which costs less than to have stored it."""

    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    constants: dict[int, float]

    def result(self, *inputs: Spec) -> Spec:
        return inputs[0]

    def placement(self, *inputs: Spec) -> Placement:
        return Placement.ANY

    def _forward_kernel(self, run: Pass) -> Callable[..., None]:
        """Takes the inputs, and then the result."""
        writer = _Writer(self, len(self.inputs) + 1)
        for node in self.nodes:
            writer.forward(node, len(self.inputs) if node is self.nodes[-1] else None)
        return writer.compiled(run)

    def _backward_kernel(self, run: Pass, wanted: tuple[bool, ...]) -> Callable[..., None]:
        """Takes the inputs, the result's gradient, and then the gradients that are wanted."""
        learning = [
            number for number, is_wanted in zip(self.inputs, wanted, strict=True) if is_wanted
        ]
        writer, written = _Writer(self, len(wanted) + 1 + len(learning)), set[int]()
        gradients = dict(zip([self.nodes[-1].results[0], *learning], count(len(wanted))))
        links = list(map(writer.forward, self.nodes))
        uses = Counter(number for node in self.nodes for number in node.inputs)
        for node, link in zip(self.nodes[::-1], links[::-1], strict=True):
            dy = gradients[node.results[0]]
            for number, (kind, factor) in zip(node.inputs, writer.derivatives(link), strict=True):
                if factor == writer.one and uses[number] == 1 and number not in gradients:
                    gradients[number] = dy
                else:
                    gradients[number] = writer.link(
                        kind, dy, factor, gradients.get(number), number in written
                    )
                written.add(number)
        return writer.compiled(run)

    def is_replayable(self, *inputs: Spec) -> bool:
        return True

    def forward(self, run: Pass, *inputs: Value) -> Value:
        arrays, wanted = [x.data for x in inputs], tuple([x.needs_grad for x in inputs])
        if not (kernels := run.kept.get((self, wanted))):
            kernels = self._forward_kernel(run), self._backward_kernel(run, wanted)
            run.kept[self, wanted] = kernels
        y = Value(run.buffer(*arrays[0].shape), inputs[0].block, any(wanted))
        run.do(kernels[0], *arrays, y.data)

        def backward(dy: Array) -> None:
            learning = [x for x in inputs if x.needs_grad]
            gradients = [run.buffer(*dy.shape) for _ in learning]
            run.do(kernels[1], *arrays, dy, *gradients)
            for x, gradient in zip(learning, gradients, strict=True):
                run.add_gradient(x, gradient)
            run.recycle(dy)

        return run.record(y, backward)


def _groups(graph: Graph, numbers: dict[int, float]) -> Iterator[list[Node]]:
    """Each ends in the only one of its nodes whose result is read outside it."""
    readers, group_of = defaultdict[int, set[int]](set), dict[int, list[Node]]()
    for node in reversed(graph.nodes):
        operation, inputs, results = node
        spec, made = graph.specs[results[0]], results[0]
        is_elementwise = isinstance(operation, Function) or (
            isinstance(operation, Arithmetic) and operation.kind not in EXTREMES
        )
        alike = [graph.specs[n].shape == spec.shape for n in inputs if n not in numbers]
        if is_elementwise and spec.rows and all(alike):
            group, *others = [group_of.get(reader, []) for reader in readers[made]] or [[]]
            joins = 0 < len(group) < MOST_NODES and all(other is group for other in others)
            group_of[made] = group if joins and made != graph.output else []
            group_of[made].insert(0, node)
        for number in inputs:
            readers[number].add(made)
    return (group for made, group in group_of.items() if group[-1].results[0] == made)


def fused(graph: Graph) -> list[Node]:
    """The nodes to run in place of the graph's."""
    numbers = {
        node.results[0]: node.operation.values[0]
        for node in graph.nodes
        if isinstance(node.operation, Constant) and len(node.operation.values) == 1
    }
    nodes = {node.results[0]: node for node in graph.nodes}
    for group in _groups(graph, numbers):
        read = dict.fromkeys(number for node in group for number in node.inputs)
        constants, inner = (
            {n: numbers[n] for n in read if n in numbers},
            [n.results[0] for n in group],
        )
        if len(group) + len(constants) > 1:
            inputs = tuple(n for n in read if n not in numbers and n not in inner)
            nodes[inner[-1]] = Node(
                Fused(tuple(group), inputs, constants), inputs, group[-1].results
            )
            for made in inner[:-1]:
                del nodes[made]
    return graph.needed(list(nodes.values()))
