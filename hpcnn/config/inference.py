"""The options of the commands that use a trained model."""

from dataclasses import dataclass
from pathlib import Path

from hpcnn.config import options as kinds
from hpcnn.config.data import MISSING, SpellingConfig
from hpcnn.config.options import Options, one_of, option
from hpcnn.config.ranks import ComputeConfig
from hpcnn.config.training import STALL_HELP, STALL_LIMIT


@dataclass(frozen=True)
class SearchConfig(Options):
    """Translation"""

    beam: int = option(5, kinds.FEW, "the hypotheses to keep")
    max_length: int | None = option(
        None, kinds.COUNT, "in tokens; by default twice the source's, and 10"
    )
    full_vocabulary: bool = option(
        False, kinds.SWITCH, "consider all words, not each sentence's shortlist"
    )


@dataclass(frozen=True)
class InferenceConfig(Options):
    run: Path = option(
        Path(),
        kinds.PATH,
        "a run folder or a model file; RUN,RUN,... is an ensemble",
        positional=True,
    )
    file: tuple[str, ...] = option(
        (), kinds.SOURCES, "the data; a translator also reads standard input", positional=True
    )
    combine: str = option("mean", one_of("mean", "vote"), "how an ensemble answers")
    missing: tuple[str, ...] = option((), kinds.VALUES, MISSING)
    stall_limit: float = option(STALL_LIMIT, kinds.DURATION, STALL_HELP)
    spelling: SpellingConfig = SpellingConfig()
    search: SearchConfig = SearchConfig()
    compute: ComputeConfig = ComputeConfig()


@dataclass(frozen=True)
class EvaluateConfig(InferenceConfig):
    importance: bool = option(
        False, kinds.SWITCH, "add how much the loss rises when each input is shuffled"
    )
    report: Path | None = option(None, kinds.PATH, "write the scores and plots to this HTML file")


@dataclass(frozen=True)
class PredictConfig(InferenceConfig):
    out: Path | None = option(
        None,
        kinds.PATH,
        "a .csv, .parquet, .npy, .npz or .h5 file, or any for text; by default standard output",
    )
    keep: tuple[str, ...] = option((), kinds.NAMES, "columns or arrays to copy beside the answers")
    interval: float | None = option(
        None, kinds.COVERAGE, "add lower and upper ends that hold this share of the true values"
    )


@dataclass(frozen=True)
class SamplingConfig(Options):
    """Sampling"""

    max_length: int = option(200, kinds.COUNT, "the tokens to add")
    temperature: float = option(
        0.8, kinds.AMOUNT, "divides the logits; 0 takes the likeliest token"
    )
    seed: int = option(0, kinds.WHOLE, "decides the draws")


@dataclass(frozen=True)
class GenerateConfig(Options):
    run: Path = option(Path(), kinds.PATH, "a run or a model file, or RUN,RUN,...", positional=True)
    prompt: str | None = option(None, kinds.TEXT, "the text to go on from; by default a new line")
    sampling: SamplingConfig = SamplingConfig()
    compute: ComputeConfig = ComputeConfig()


@dataclass(frozen=True)
class CascadeConfig(Options):
    cheap: Path = option(Path(), kinds.PATH, "a run or a model file", positional=True)
    costly: Path = option(Path(), kinds.PATH, "another, or RUN,RUN,...", positional=True)
    data: tuple[str, ...] = option((), kinds.SOURCES, "labelled rows that neither was trained on")
    valid_fraction: float | None = option(
        None, kinds.FRACTION, "use only the rows that train held out of this data"
    )
    seed: int = option(0, kinds.WHOLE, "with which train held them out")
    out: Path | None = option(None, kinds.PATH, "the folder to save the cascade in")
    accuracy_loss: float | None = option(
        None, kinds.FRACTION, "the accuracy to give up, beside the costly model; by default 0.001"
    )
    recall: float | None = option(None, kinds.SHARE, "instead, the share of positives to pass on")
    positive: str | None = option(None, kinds.TEXT, "their class; by default the rarest")
    spelling: SpellingConfig = SpellingConfig()
    compute: ComputeConfig = ComputeConfig()


@dataclass(frozen=True)
class ExportConfig(Options):
    run: Path = option(Path(), kinds.PATH, "a run or a model file, or RUN,RUN,...", positional=True)
    out: Path = option(Path(), kinds.PATH, "the .onnx or .c file to write", positional=True)
    precision: str = option("fp32", one_of("fp32", "int8"), "int8 makes ONNX a quarter the size")
