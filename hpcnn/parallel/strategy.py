"""What the training loop asks of a way to train on many ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import NamedTuple, cast

from hpcnn.autodiff.layout import Layout
from hpcnn.autodiff.parameters import Parameter, lines_of
from hpcnn.autodiff.passes import Buckets
from hpcnn.config import OptimizerConfig, ParallelConfig
from hpcnn.data.schedule import Schedule
from hpcnn.formats.tensor_file import Tensors
from hpcnn.kernels import Array, Backend
from hpcnn.models.network import Network
from hpcnn.optim.optimizer import AVERAGE, Optimizer, optimizer_named
from hpcnn.parallel.team import Team
from hpcnn.parallel.world import World
from hpcnn.system.arithmetic import block_range

ROUND_SECONDS = 1.0


@dataclass(frozen=True)
class Job:
    network: Network
    schedule: Schedule
    update: OptimizerConfig
    parallel: ParallelConfig
    kernels: Backend
    precision: str
    row_threads: int = 1  # that may each take their own rows through a whole pass


class Assignment(NamedTuple):
    step: int
    rows: range  # this rank's places in the step's batch
    divisor: int  # of the summed loss


class Shares:
    """Each step's batch in a share for each worker, numbered on through the run."""

    def __init__(self, schedule: Schedule, workers: int) -> None:
        self._schedule, self.per_step = schedule, min(workers, schedule.full_batch)

    def assignment(self, share: int) -> Assignment:
        step, part = divmod(share, self.per_step)
        rows = block_range(self._schedule.batch_size(step), self.per_step, part)
        return Assignment(step, rows, len(rows))

    def weight(self, assignment: Assignment) -> float:
        """Of its gradient in that of the whole batch."""
        return len(assignment.rows) / self._schedule.batch_size(assignment.step)


class Strategy(ABC):
    """Training goes in rounds of about a second, between which all ranks are at the same step."""

    optimizer: Optimizer
    gradients: Array  # a row for each thread that takes its own rows
    buckets: Buckets | None = None
    layout_in_words = remark = ""  # for the user: after the strategy's name, and on a line

    def __init__(self, world: World, job: Job, layout: Layout | None = None) -> None:
        self.world, self.job, self.kernels = world, job, job.kernels
        self.layout = layout or Layout()
        self.parameters = job.network.declare(job.kernels, self.layout)
        self.team = Team()  # the ranks that share this one's values
        is_by_matrix = optimizer_named(job.update.optimizer).needs_whole_matrices
        self.cut = self.parameters.whole_ones_of if is_by_matrix else lines_of  # into shards
        self.step = 0  # the first that the next round takes
        self._round_steps = 1
        # Frees MPI's objects. That takes all ranks, so a run that has failed leaves it open.
        self.cleanup = ExitStack()

    def place(self, values: Array, gradients: Array | None = None) -> None:
        """Give the parameters these buffers, and their initial values."""
        parameters, team = self.parameters, self.team
        parameters.place(values, None if gradients is None else gradients[0])
        self.gradients = parameters.gradient[None] if gradients is None else gradients
        parameters.initialise(self.job.schedule.seed, team.size, team.rank)
        team.barrier()

    def write_shared(self, write: Callable[[], None]) -> None:
        """Have one rank of the team write what all of them map."""
        self.team.barrier()
        self.team.world.on_root(write)

    def optimizer_for(
        self, spans: Sequence[range] | None = None, rows: dict[str, range] | None = None
    ) -> Optimizer:
        update, steps = self.job.update, self.job.schedule.total_steps
        kind = optimizer_named(update.optimizer)
        return kind(update, steps, self.parameters, spans, rows, self._table_moment)

    def _table_moment(self, rows: int, width: int) -> Array:
        return self.team.zeros(rows, width)

    def steps(self, steps: range) -> Iterator[Assignment]:
        return map(self.assignment, steps)

    def round(self, limit: int) -> Iterator[Assignment]:
        """This rank's work in the next round, which ends at step `limit` or before."""
        start, steps = perf_counter(), range(self.step, min(self.step + self._round_steps, limit))
        yield from self.steps(steps)
        self.step = steps.stop
        pace = self.world.max(perf_counter() - start) / len(steps)
        self._round_steps = max(1, min(int(ROUND_SECONDS / pace), 8 * self._round_steps))

    def assignment(self, step: int) -> Assignment:
        size = self.job.schedule.batch_size(step)
        return Assignment(step, self.world.share(size), size)

    @abstractmethod
    def update(self, assignment: Assignment) -> bool:
        """Use the gradient. False says that its rows count at another time, or on another rank."""

    @contextmanager
    def agreed_model(self) -> Iterator[None]:
        """Within this, the parameters are those of one model, on all ranks."""
        yield

    @contextmanager
    def scored_model(self) -> Iterator[None]:
        """The agreed one, or under --ema its running average: the model to evaluate and save."""
        with self.agreed_model():
            if not self.job.update.ema:
                yield
                return
            dense = self.parameters.dense
            other = self.whole_moment(AVERAGE)[self.parameters.table_size :]

            def swap() -> None:
                dense[...], other[...] = other, dense.copy()

            self.write_shared(swap)
            yield
            self.write_shared(swap)

    def strips(self, parameter: Parameter, block: Array) -> Iterator[Array]:
        """From this rank's block to the whole, in strips of rows on the root. All ranks iterate."""
        yield block

    def tensors(self) -> Tensors:
        """The whole parameters, as a file takes them."""
        return ((p.name, p.shape, self.strips(p, p.values)) for p in self.parameters)

    @property
    def _say(self) -> int:
        """This rank's weight in a mean over the optimizers' moments."""
        return 1

    def whole_moment(self, moment: str) -> Array:
        """One of the optimizer's moments, laid out as the parameters are. All ranks must call it.

        It is the mean over the ranks that keep a value: several copies, or a single shard.
        """
        flat, keepers = (self.parameters.zeros(self.parameters.values.size) for _ in range(2))
        pairs = zip(*(self.optimizer.places_of(moment, f) for f in (flat, keepers)), strict=True)
        for (own, place), (_, kept) in pairs:
            place[...], kept[...] = own * self._say, self._say
        for array in (flat, keepers):
            self.world.add_up(array)
        flat /= keepers.clip(min=1)
        return flat

    def whole_factor(self, name: str) -> Array:
        """From the first rank that keeps it. All ranks must call it."""
        own = self.optimizer.factors.get(name)
        return cast(Array, self.world.combine(own, lambda a, b: b if a is None else a))

    def own_state(self) -> list[Array]:
        """What differs from rank to rank, and so is lost in the agreed model and its moments."""
        return []

    def arrangement(self) -> list[object]:
        """Where that state is of use: in a run that is arranged in the same way."""
        given = asdict(self.job.parallel)
        return [self.world.size, {name: v for name, v in given.items() if v is not None}]

    def start_at(self, step: int) -> None:
        """The parameters have just been given new values, the same on every rank."""
        self.step = step

    def report(self) -> dict[str, object]:
        """The strategy's own figures, for the history and the summary. All ranks must call it."""
        return {}
