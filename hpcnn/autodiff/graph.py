"""A network as a list of operations, which is all that a model file needs to hold of its code."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from hpcnn.autodiff.operation import OPERATIONS, ROWS, Declaration, Operation, Spec, require
from hpcnn.errors import UserError

MOST_NODES, MOST_AXES, MOST_VALUES = 100_000, 8, 1 << 40
# A model file has its own uses for these.
RESERVED_NAMES = ("json", "checksum", "__metadata__", "hpcnn/range", "hpcnn/errors", "hpcnn/floors")


class Node(NamedTuple):
    operation: Operation
    inputs: tuple[int, ...]  # tensors are known by their numbers
    results: range


@cache
def _setting_types(kind: type[Operation]) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {setting.name: hints[setting.name] for setting in fields(kind)}


def _is_of_type(value: object, wanted: Any) -> bool:
    if get_origin(wanted) is tuple:
        return type(value) is tuple and all(_is_of_type(v, get_args(wanted)[0]) for v in value)
    if options := get_args(wanted):
        return any(_is_of_type(value, option) for option in options)
    if type(value) is int:
        return wanted in (int, float) and abs(value) <= MOST_VALUES
    return type(value) is wanted


def _check_spec(spec: Spec) -> None:
    is_sound = len(spec.shape) <= MOST_AXES and min(spec.each, default=0) >= 0
    is_sound = is_sound and (not spec.rows or spec.shape[:1] == (ROWS,))
    require(is_sound and spec.size <= MOST_VALUES, f"a tensor cannot have the shape {spec.shape}")


@dataclass
class Graph:
    specs: list[Spec] = field(default_factory=list)
    inputs: dict[str, int] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    output: int = -1
    parameters: dict[str, Declaration] = field(default_factory=dict)

    def add_input(self, name: str, spec: Spec) -> int:
        _check_spec(spec)
        self.inputs[name] = len(self.specs)
        self.specs.append(spec)
        return self.inputs[name]

    def add(self, operation: Operation, inputs: tuple[int, ...]) -> range:
        """Check an operation against its inputs, and return the numbers of its results."""
        name, specs = operation.stored_as, [self.specs[number] for number in inputs]
        require(len(self.nodes) < MOST_NODES, f"a network can have {MOST_NODES:,} operations")
        for setting, wanted in _setting_types(type(operation)).items():
            if not _is_of_type(vars(operation)[setting], wanted):
                raise UserError(f"{name} cannot take {setting}={vars(operation)[setting]!r}")
        for place, spec in enumerate(specs):
            kinds = operation.takes[min(place, len(operation.takes) - 1)].split("|")
            require(spec.kind in kinds, f"{name} takes {kinds[0]}, not {spec.kind}")
        found = operation.result(*specs)
        results = (found,) if isinstance(found, Spec) else found
        for declared in operation.parameters(*specs):
            require(declared.name not in RESERVED_NAMES, f"{declared.name!r} cannot be a name")
            known = self.parameters.setdefault(declared.name, declared)
            require(
                known[:3] == declared[:3],
                f"{declared.name} is a {known.role.value} of {known.shape}, "
                f"but is also used as a {declared.role.value} of {declared.shape}",
            )
        for spec in results:
            _check_spec(spec)
        numbers = range(len(self.specs), len(self.specs) + len(results))
        self.specs += results
        self.nodes.append(Node(operation, inputs, numbers))
        return numbers

    def specs_of(self, node: Node) -> list[Spec]:
        return [self.specs[number] for number in node.inputs]

    def needed(self, nodes: list[Node]) -> list[Node]:
        """Those of these nodes that the output depends on."""
        wanted, kept = {self.output}, []
        for node in reversed(nodes):
            if wanted.intersection(node.results):
                wanted.update(node.inputs)
                kept.append(node)
        return kept[::-1]

    def __iter__(self) -> Iterator[tuple[Operation, list[Spec]]]:
        return ((node.operation, self.specs_of(node)) for node in self.nodes)

    def as_json(self) -> dict[str, Any]:
        def stored(operation: Operation, inputs: tuple[int, ...]) -> dict[str, Any]:
            settings = {f.name: getattr(operation, f.name) for f in fields(operation)}
            return {"op": operation.stored_as, "inputs": inputs, **settings}

        inputs = [[name, *self.specs[number]] for name, number in self.inputs.items()]
        nodes = [stored(operation, inputs) for operation, inputs, _ in self.nodes]
        return dict(
            json.loads(json.dumps({"inputs": inputs, "nodes": nodes, "output": self.output}))
        )

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Graph":
        """It is checked as it was when it was recorded. Only known operations can be named."""
        graph = Graph()

        def tensor(number: object) -> int:
            require(type(number) is int and 0 <= number < len(graph.specs), f"no tensor {number}")
            return int(str(number))

        try:
            for name, shape, rows, share, kind, limit in stored["inputs"]:
                spec = Spec(tuple(map(int, shape)), str(rows), float(share), str(kind), int(limit))
                graph.add_input(str(name), spec)
            for node in stored["nodes"]:
                settings = {k: tuple(v) if isinstance(v, list) else v for k, v in node.items()}
                name, inputs = str(settings.pop("op")), settings.pop("inputs")
                require(
                    name in OPERATIONS, f"{name!r:.50} is no operation of this version of hpcnn"
                )
                graph.add(OPERATIONS[name](**settings), tuple(map(tensor, inputs)))
            graph.output = tensor(stored["output"])
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(f"the model's stored graph cannot be used: {error}") from error
        return graph
