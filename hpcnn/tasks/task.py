"""What training and the commands ask of a task. Importing one starts no MPI."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from hpcnn.autodiff.passes import Pass
from hpcnn.config import EvaluateConfig, PredictConfig, TrainConfig
from hpcnn.data.corpus import Corpus
from hpcnn.data.encoding import AnyEncoding, Encoding
from hpcnn.data.rows import Dataset, Rows
from hpcnn.data.schedule import Schedule
from hpcnn.data.text.encoding import TextEncoding
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.formats.calibration import Calibration
from hpcnn.formats.model_file import Saved
from hpcnn.inference.metrics import RANKING, Scores
from hpcnn.kernels import Array
from hpcnn.models.network import Network
from hpcnn.models.rows import Forward

if TYPE_CHECKING:
    from hpcnn.parallel.world import World

TASKS = {
    Encoding: "hpcnn.tasks.supervised:Supervised",
    TextEncoding: "hpcnn.tasks.translation:Translation",
    Tokenizer: "hpcnn.tasks.language:Language",
}


class Totals(NamedTuple):
    """What the loss of some rows needs to know of their whole batch."""

    divisor: int  # of the summed loss
    words: Array | None = None  # that a sampled softmax must have


class Task(ABC):
    """An instance trains one network on one corpus. The class knows how to use saved models."""

    does: ClassVar[str]
    left_out: ClassVar[str]  # why some of the data was
    terms_name: ClassVar[str] = "samples"
    rows_name: ClassVar[str] = "rows"  # of a corpus
    is_replayable = False  # as an operation may be

    def __init__(self, network: Network, corpus: Corpus) -> None:
        self.network, self.corpus = network, corpus

    @staticmethod
    @abstractmethod
    def schedule(corpus: Corpus, batch_size: int, seed: int) -> Schedule:
        """Its length is left at 0."""

    @staticmethod  # noqa: B027
    def check(config: TrainConfig, corpus: Corpus) -> None:
        """Refuse options that do not suit the data."""

    def totals(self, run: Pass, rows: Rows, divisor: int) -> Totals:
        """From all of this rank's rows of a step."""
        return Totals(divisor)

    @abstractmethod
    def loss(self, run: Pass, rows: Rows, totals: Totals) -> float:
        """Summed over the rows. In training, it starts the backward pass."""

    def terms(self, rows: Rows) -> int:
        """What that loss is a sum over."""
        return rows.size

    @abstractmethod
    def validate(self, run: Pass, world: "World", batch_size: int) -> Scores:
        """Score the parameters of a pass. All ranks take part."""

    def merit(self, scores: Scores) -> tuple[float, float]:
        """Orders epochs: by AUC, accuracy or BLEU, and then by loss."""
        return next((scores[name] for name in RANKING if name in scores), 0), -scores["loss"]

    def validated_network(self) -> Network:
        """The one that the last validation scored."""
        return self.network

    def calibration(self, world: "World") -> Calibration | None:
        """For intervals, from the last validation. All ranks take part."""
        return None

    @staticmethod
    @abstractmethod
    def parted(valid: Dataset, period: int) -> tuple[Dataset, Dataset]:
        """The validation rows but for the last of every so many, and those last ones."""

    @staticmethod
    @abstractmethod
    def check_members(encodings: Sequence[Any], paths: Sequence[Path]) -> None:
        """Refuse models that cannot answer together."""

    @staticmethod
    @abstractmethod
    def open(saved: Saved, precision: str, combine: str, forward: Forward | None = None) -> Any: ...

    @staticmethod
    @abstractmethod
    def assess(model: Any, corpus: Corpus, world: "World") -> tuple[Scores, Calibration | None]:
        """An opened model, on the validation data."""

    @staticmethod
    @abstractmethod
    def predict_files(model: Any, config: PredictConfig, world: "World") -> None: ...

    @staticmethod
    @abstractmethod
    def score_files(
        models: list[Any], config: EvaluateConfig, world: "World"
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Each model's scores, and what else there is to say, such as the counts of rows."""


def task_of(encoding: AnyEncoding) -> type[Task]:
    task: type[Task] = resolve_name(TASKS[type(encoding)])
    return task
