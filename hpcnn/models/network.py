"""A recorded model: its graph, and that of its loss unless that is its task's usual one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from hpcnn import ops  # noqa: F401  makes every operation known
from hpcnn.autodiff.graph import Graph
from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.operation import Role
from hpcnn.autodiff.parameters import Parameters
from hpcnn.autodiff.tape import Tape
from hpcnn.kernels import Backend

INFERENCE_ROWS = 504  # keeps activations in cache, in whole tiles
INFERENCE_VALUES = 1 << 24  # at most, in all the tensors of those rows


@dataclass(frozen=True)
class Network:
    graph: Graph
    loss: Graph | None = None
    is_own: bool = False  # so that no recipe could record its graph again
    fits_temperature: bool = False  # of its logits, on the validation rows

    def declare(self, kernels: Backend, layout: Layout) -> Parameters:
        """The parameters that this rank keeps."""
        return Parameters(kernels, self.graph.parameters.values(), layout.shard(self.graph))

    def _first(self, attribute: str) -> Any:
        return next(filter(None, (getattr(each, attribute) for each, _ in self.graph)), None)

    @property
    def beyond_cannon(self) -> str | None:
        """What it has that Cannon's product cannot train."""
        return self._first("beyond_cannon") or None

    @property
    def couples_rows(self) -> str | None:
        return self._first("couples_rows") or None

    @cached_property
    def values_an_example(self) -> float:
        return sum(spec.size * spec.rows_an_example for spec in self.graph.specs if spec.rows)

    @cached_property
    def inference_rows(self) -> int:
        fitting = max(int(INFERENCE_VALUES / max(self.values_an_example, 1)), 12)
        return int(self._first("inference_rows") or min(INFERENCE_ROWS, fitting))

    @property
    def normalises(self) -> bool:
        """Whether it has statistics to measure before it is scored."""
        return any(each.role is Role.STATISTIC for each in self.graph.parameters.values())

    def at_temperature(self, temperature: float) -> "Network":
        """Its logits are divided by that."""
        if temperature == 1:
            return self
        tape = Tape.continuing(self.graph)
        return replace(self, graph=tape.finish(tape.output * (1 / temperature)))

    def as_json(self) -> dict[str, Any]:
        loss = self.loss and self.loss.as_json()
        return {"graph": self.graph.as_json(), "loss": loss, "is_own": self.is_own}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Network":
        loss = stored["loss"] and Graph.from_json(stored["loss"])
        return Network(Graph.from_json(stored["graph"]), loss, stored["is_own"])

    def __reduce__(self) -> tuple[Any, ...]:
        return Network.from_json, (self.as_json(),), {"fits_temperature": self.fits_temperature}
