"""The one definition of every option. None means that the data and the model decide."""

from dataclasses import dataclass, replace
from pathlib import Path

from hpcnn import options as kinds
from hpcnn.errors import UserError
from hpcnn.options import Options, one_of, option, some_of

MOST_THREADS = 1024
NPT_MODELS = ("npt-1", "npt-2", "npt-big")
STRATEGY_NAMES = ("allreduce", "cannon", "gossip", "server", "hogwild", "average")
SETTINGS_OF = {
    "cannon": ["grid"],
    "gossip": ["period", "compress", "topk", "gamma", "topology", "mix_rows"],
    "server": ["servers", "max_staleness"],
    "average": ["period"],
}


@dataclass(frozen=True)
class SpellingConfig(Options):
    """Only for tables that can be read in two ways"""

    decimal: str | None = option(None, one_of("point", "comma"), "the decimal mark, in 1,234")
    dates: str | None = option(None, one_of("day-first", "month-first"), "the order, in 01/02/2024")


@dataclass(frozen=True)
class DataConfig(Options):
    """Data"""

    data: tuple[str, ...] = option(
        ("synthetic",),
        kinds.SOURCES,
        "CSV, JSON Lines or Parquet files; a .npz with x and y; an IDX folder; "
        "a folder of class folders of images; two parallel text files; or synthetic[:ROWS]",
    )
    target: tuple[str, ...] = option(
        (), kinds.NAMES, "a table's column to predict, by name or by position such as -1"
    )
    valid: tuple[str, ...] = option((), kinds.SOURCES, "validation data")
    valid_fraction: float | None = option(
        None,
        kinds.FRACTION,
        "the share of rows to hold out; by default a folder's own test part, or else 0.1",
    )
    task: str | None = option(
        None, one_of("classification", "regression"), "by default inferred from the labels"
    )
    threshold: float | None = option(
        None, kinds.NUMBER, "predict whether the target is at least this, as 1 or 0"
    )
    categorical: tuple[str, ...] = option((), kinds.NAMES, "columns whose numbers name things")
    ignore: tuple[str, ...] = option((), kinds.NAMES, "columns to leave out")
    weight: str | None = option(None, kinds.COLUMN, "the column of the rows' weights in the loss")
    class_weight: str | None = option(None, kinds.CLASS_WEIGHTS, "the classes' weights in the loss")
    embed: str | None = option(
        None,
        one_of("large", "all"),
        "the columns that get embeddings; by default all for deepfm and wide-deep",
    )
    hash_buckets: int = option(
        1_000_000, kinds.BUCKETS, "hash a column of more values into so many rows"
    )
    image_size: int | None = option(
        None, kinds.COUNT, "the longer side; by default the images' own, up to 64"
    )
    tokens: str | None = option(None, one_of("subwords", "words"), "seq2seq: by default subwords")
    vocabulary: int | None = option(
        None, kinds.COUNT, "seq2seq: the tokens of each language; by default it grows with the text"
    )
    cache_dir: Path | None = option(
        None, kinds.PATH, "where encoded data goes, for all nodes to see; by default ~/.cache/hpcnn"
    )
    spelling: SpellingConfig = SpellingConfig()

    def refuse_columns(self, what: str) -> None:
        if self.target or self.categorical or self.ignore or self.weight:
            raise UserError(f"{what} has no columns for options to name")


@dataclass(frozen=True)
class ModelConfig(Options):
    """Model"""

    model: str | None = option(
        None,
        one_of("mlp", *NPT_MODELS, "resnet20", "deepfm", "wide-deep", "moe", "seq2seq"),
        "by default npt-big on synthetic data, resnet20 on image files, and else mlp",
    )
    hidden: tuple[int, ...] | None = option(
        None, kinds.WIDTHS, "the widths of the hidden layers, or the channels of resnet20's stages"
    )
    activation: str | None = option(
        None, one_of("relu", "leaky-relu", "tanh", "sigmoid"), "of the hidden layers"
    )
    dropout: float | None = option(None, kinds.FRACTION, "the share of hidden units to drop")
    embedding: int | None = option(None, kinds.COUNT, "the width of an embedding")
    experts: int | None = option(None, kinds.FEW, "moe: by default 8")
    active_experts: int | None = option(
        None, kinds.FEW, "moe: those that a row uses; by default 1, and all is the soft mixture"
    )
    cell: str | None = option(None, one_of("lstm", "gru"), "seq2seq: by default lstm")
    softmax_sample: int | None = option(
        None,
        kinds.WHOLE,
        "seq2seq: the words in a training softmax, or 0 for all; by default 16,000 of over 20,000",
    )
    augment: str | None = option(
        None,
        one_of("none", "crop", "crop-flip"),
        "resnet20: by default crop-flip on image files, and else none",
    )


@dataclass(frozen=True)
class OptimizerConfig(Options):
    """Optimizer"""

    optimizer: str | None = option(
        None, one_of("adam", "sgd"), "by default adam, and sgd for the npt models"
    )
    lr: float | None = option(None, kinds.POSITIVE, "the learning rate; by default 0.001 for adam")
    momentum: float = option(0.9, kinds.FRACTION, "sgd's momentum, or adam's first beta")
    weight_decay: float | None = option(None, kinds.AMOUNT, "the L2 penalty")
    clip: float | None = option(None, kinds.POSITIVE, "the largest gradient norm to apply")
    schedule: str | None = option(
        None,
        one_of("constant", "cosine", "linear", "step"),
        "how the rate falls: by default cosine on tables, and else constant; "
        "step divides it by 10 at 50% and 75% of the run",
    )
    warmup: int | None = option(None, kinds.WHOLE, "the steps over which the rate rises from 0")
    batch_size: int | None = option(
        None, kinds.COUNT, "the rows in a step over all ranks, or seq2seq's target tokens"
    )


@dataclass(frozen=True)
class StopConfig(Options):
    """When to stop"""

    epochs: int | None = option(None, kinds.COUNT, "passes over the training rows")
    steps: int | None = option(None, kinds.COUNT, "overrides --epochs")
    patience: int | None = option(
        None,
        kinds.COUNT,
        "stop after this many epochs with no better validation score; "
        "on by default unless --epochs or --steps is given",
    )
    time_limit: float | None = option(None, kinds.DURATION, "then save, and exit with status 75")


@dataclass(frozen=True)
class SafetyConfig(Options):
    """Surviving the cluster"""

    checkpoint_every: float | None = option(
        None, kinds.DURATION, "by default 5 minutes, or longer if saving is slow"
    )
    stall_limit: float = option(
        1800, kinds.DURATION, "end a job that makes no progress for so long"
    )


@dataclass(frozen=True)
class ParallelConfig(Options):
    """Parallelism"""

    strategy: str | None = option(
        None,
        one_of("auto", *STRATEGY_NAMES),
        "how ranks share the work; by default auto, and cannon for the npt models",
    )
    grid: tuple[int, ...] | None = option(None, kinds.GRID, "cannon: by default the squarest grid")
    period: int | None = option(
        None, kinds.COUNT, "gossip and average: the steps between exchanges; by default 1 and 8"
    )
    compress: str | None = option(
        None, one_of("none", "sign", "topk"), "gossip: how to shorten messages; by default none"
    )
    topk: float | None = option(
        None, kinds.SHARE, "gossip: the share of values that topk sends; by default 0.01"
    )
    gamma: float | None = option(
        None,
        kinds.SHARE,
        "gossip: how strongly compressed messages pull; by default 0.4, or 0.1 with topk",
    )
    topology: str | None = option(
        None, one_of("ring", "torus", "exponential", "complete"), "gossip: by default ring"
    )
    mix_rows: str | None = option(
        None,
        one_of("touched", "all"),
        "gossip: which rows of an embedding table to mix; by default touched",
    )
    servers: int | None = option(None, kinds.COUNT, "server: the ranks that serve; by default 1")
    max_staleness: int | None = option(
        None,
        kinds.WHOLE,
        "server: recompute a gradient that has missed more updates; by default 4 a worker",
    )


def settings_for(strategy: str, given: ParallelConfig) -> ParallelConfig:
    """This strategy, with those of the given settings that are its own."""
    own = {name: getattr(given, name) for name in SETTINGS_OF.get(strategy, ())}
    return replace(ParallelConfig(strategy), **own)


@dataclass(frozen=True)
class ComputeConfig(Options):
    """Hardware"""

    precision: str = option(
        "fp32", one_of("fp32", "bf16", "int16", "int8"), "of the matrix products; weights stay fp32"
    )
    threads: int | None = option(
        None, kinds.COUNT, "threads a rank; by default its share of the cores"
    )


@dataclass(frozen=True)
class TrainConfig(Options):
    out: Path | None = option(
        None, kinds.PATH, "the run folder, which is resumed; by default one under runs/"
    )
    init: Path | None = option(None, kinds.PATH, "a run or a model file to fine-tune")
    config: Path | None = option(None, kinds.PATH, "a TOML file of these options; flags win")
    seed: int = option(0, kinds.WHOLE, "decides the split, initial weights, order and dropout")
    members: int = option(1, kinds.FEW, "train an ensemble of so many, on groups of ranks")
    source: DataConfig = DataConfig()
    network: ModelConfig = ModelConfig()
    update: OptimizerConfig = OptimizerConfig()
    stop: StopConfig = StopConfig()
    safety: SafetyConfig = SafetyConfig()
    parallel: ParallelConfig = ParallelConfig()
    compute: ComputeConfig = ComputeConfig()


@dataclass(frozen=True)
class TeachingConfig(Options):
    """Distillation"""

    temperature: float = option(2.0, kinds.POSITIVE, "softens both sides' probabilities")
    copies: int = option(2, kinds.WHOLE, "corrupted copies of each row for the teacher to answer")
    corruption: float = option(
        0.2, kinds.SHARE, "the share of a copy's values that come from another row"
    )
    unlabelled: tuple[str, ...] = option((), kinds.SOURCES, "more rows for the teacher to answer")
    label_weight: float = option(0.1, kinds.FRACTION, "the true label's share in a row's target")


@dataclass(frozen=True)
class DistillConfig(TrainConfig):
    teacher: Path = option(
        Path(), kinds.PATH, "a run or a model file, or RUN,RUN,...", positional=True
    )
    teaching: TeachingConfig = TeachingConfig()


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
class EvaluateConfig(Options):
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
    spelling: SpellingConfig = SpellingConfig()
    search: SearchConfig = SearchConfig()
    compute: ComputeConfig = ComputeConfig()


@dataclass(frozen=True)
class PredictConfig(EvaluateConfig):
    out: Path | None = option(
        None, kinds.PATH, "a .csv or .parquet file, or any for text; by default standard output"
    )
    keep: tuple[str, ...] = option((), kinds.NAMES, "a table's columns to copy beside the answers")


@dataclass(frozen=True)
class ExportConfig(Options):
    run: Path = option(Path(), kinds.PATH, "a run folder or a model file", positional=True)
    out: Path = option(Path(), kinds.PATH, "the .onnx file to write", positional=True)
    precision: str = option("fp32", one_of("fp32", "int8"), "int8 makes it a quarter the size")


@dataclass(frozen=True)
class DoctorConfig(Options):
    compute: ComputeConfig = ComputeConfig()


@dataclass(frozen=True)
class ClusterConfig(Options):
    """The cluster to predict for; by default what this launch measures"""

    ranks: tuple[int, ...] = option((), kinds.RANKS, "by default the powers of 2 up to 4,096")
    gflops: float | None = option(None, kinds.POSITIVE, "a rank's product rate, in Gop/s")
    latency: float | None = option(None, kinds.POSITIVE, "of a message, in microseconds")
    bandwidth: float | None = option(None, kinds.POSITIVE, "out of each rank, in Gbit/s")
    memory: float | None = option(None, kinds.POSITIVE, "of a rank, in GB")


@dataclass(frozen=True)
class PlanConfig(TrainConfig):
    json: bool = option(False, kinds.SWITCH, "print JSON in place of a table")
    cluster: ClusterConfig = ClusterConfig()


@dataclass(frozen=True)
class SiteConfig(Options):
    """SLURM"""

    account: str | None = option(None, kinds.TEXT, "the account to charge")
    partition: str | None = option(None, kinds.TEXT, "the partition to run in")
    nodes: int | None = option(None, kinds.COUNT, "spread each run's ranks over so many nodes")
    time: str | None = option(None, kinds.TEXT, "each job's time limit, as sbatch takes it")
    modules: tuple[str, ...] = option((), kinds.WORDS, "modules that each job loads")
    mpi: str | None = option(None, kinds.TEXT, "srun's plugin, such as pmi2 or pmix")
    share_nodes: bool = option(
        False, kinds.SWITCH, "do not ask for whole nodes; costs less, times worse"
    )
    sbatch: str | None = option(None, kinds.TEXT, "more options, as in --sbatch='--qos=debug'")


@dataclass(frozen=True)
class ScalingConfig(Options):
    ranks: tuple[int, ...] = option((), kinds.RANKS, "the rank counts to measure")
    out: Path | None = option(None, kinds.PATH, "the study's folder")
    strategies: tuple[str, ...] = option(
        (), some_of(*STRATEGY_NAMES), "a curve for each; by default that of the train flags"
    )
    repeats: int = option(3, kinds.COUNT, "the runs at each point")
    weak: bool = option(False, kinds.SWITCH, "grow the batch and the work with the ranks")
    threads: int | None = option(None, kinds.COUNT, "threads a rank; by default 1")
    launcher: str = option(
        "auto",
        one_of("auto", "mpiexec", "srun", "sbatch"),
        "auto is srun within a job, sbatch where there is SLURM, and else mpiexec",
    )
    dry_run: bool = option(False, kinds.SWITCH, "only show what would be run or submitted")
    wait: bool = option(False, kinds.SWITCH, "return only when the submitted jobs have ended")
    site: SiteConfig = SiteConfig()


@dataclass(frozen=True)
class ReportConfig(Options):
    study: Path = option(
        Path(), kinds.PATH, "a study's folder, or a table of ranks and seconds", positional=True
    )
    json: bool = option(False, kinds.SWITCH, "print JSON in place of a table")
    out: Path | None = option(
        None, kinds.PATH, "the folder for report.html, .csv and .json; by default the study's"
    )
    spelling: SpellingConfig = SpellingConfig()
