"""The options of train, tune and distill."""

from dataclasses import dataclass, field
from pathlib import Path

from hpcnn.config import options as kinds
from hpcnn.config.catalogue import MODELS, OPTIMIZERS
from hpcnn.config.data import DataConfig
from hpcnn.config.options import Options, one_of, option
from hpcnn.config.own_code import LOSS, MODEL, OwnCode
from hpcnn.config.ranks import ComputeConfig, ParallelConfig

STALL_LIMIT, STALL_HELP = 1800, "end a job that makes no progress for so long"
ACTIVATIONS = ("relu", "leaky-relu", "tanh", "sigmoid", "gelu", "silu", "softplus", "sin")
NPT_MODELS = ("npt-1", "npt-2", "npt-big")
# These are fixed by the weights.
ARCHITECTURE = (
    *("model", "hidden", "activation", "embedding"),
    *("cell", "experts", "branches", "layers", "heads"),
)


@dataclass(frozen=True)
class ModelConfig(Options):
    """Model"""

    model: str | None = option(
        None,
        MODEL,
        f"{', '.join(MODELS)}, or your own; "
        "by default npt-big on synthetic data, resnet20 on image files, tabular on tables, "
        "surrogate on arrays with numeric targets, and else mlp",
    )
    loss: str | None = option(
        None,
        LOSS,
        "mse, mae, huber, poisson, quantile:Q, or your own; by default mse or cross-entropy",
    )
    hidden: tuple[int, ...] | None = option(
        None, kinds.WIDTHS, "the widths of the hidden layers, or the channels of resnet20's stages"
    )
    activation: str | None = option(None, one_of(*ACTIVATIONS), "of the hidden layers")
    dropout: float | None = option(None, kinds.FRACTION, "the share of hidden units to drop")
    embedding: int | None = option(None, kinds.COUNT, "the width of an embedding")
    layers: int | None = option(None, kinds.FEW, "gpt: its blocks; by default from 2 to 6")
    heads: int | None = option(None, kinds.FEW, "gpt: of its attention, which share the width")
    branches: int | None = option(None, kinds.FEW, "tabular: the networks in it; by default 2 or 4")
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
        None,
        one_of(*OPTIMIZERS),
        "by default adam; soap for tabular, surrogate and gpt, and sgd for the npt models",
    )
    lr: float | None = option(None, kinds.POSITIVE, "the learning rate; by default 0.001 for adam")
    momentum: float | None = option(
        None, kinds.FRACTION, "sgd's momentum, or the others' first beta; 0.9 but for surrogate"
    )
    weight_decay: float | None = option(None, kinds.AMOUNT, "the L2 penalty, or adamw's decay")
    clip: float | None = option(None, kinds.POSITIVE, "the largest gradient norm to apply")
    schedule: str | None = option(
        None,
        one_of("constant", "cosine", "linear", "step"),
        "how the rate falls: by default cosine on tables, and else constant; "
        "step divides it by 10 at 50% and 75% of the run",
    )
    warmup: int | None = option(None, kinds.WHOLE, "the steps over which the rate rises from 0")
    ema: float | None = option(
        None, kinds.FRACTION, "score and save a running average of the weights, with this decay"
    )
    longest_side: int | None = option(
        None, kinds.COUNT, "soap: of a matrix, that it rotates; by default 512, or the model's own"
    )
    batch_size: int | None = option(
        None, kinds.COUNT, "the rows in a step over all ranks, or for text the target tokens"
    )
    accumulate: int = option(1, kinds.COUNT, "take each batch in so many parts, to save memory")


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
    stall_limit: float = option(STALL_LIMIT, kinds.DURATION, STALL_HELP)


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
    code: OwnCode = field(default=OwnCode(), compare=False, repr=False)
    # The options that the user chose, and as flags, those of them that came from a checkpoint.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    recalled: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class TuningConfig(Options):
    """Search"""

    trials: int = option(32, kinds.FEW, "the settings to try; more extend a finished search")
    search: tuple[str, ...] = option(
        (),
        kinds.SEARCH,
        "what to try for an option, as lr=0.001..0.1, 'hidden=64|128,128', "
        "or dropout=x0.5..2 for multiples of its default",
    )
    trial_ranks: int = option(1, kinds.COUNT, "the ranks that train each trial")


@dataclass(frozen=True)
class TuneConfig(TrainConfig):
    tuning: TuningConfig = TuningConfig()


@dataclass(frozen=True)
class TeachingConfig(Options):
    """Distillation"""

    temperature: float = option(2.0, kinds.POSITIVE, "softens both sides' probabilities")
    copies: int = option(1, kinds.WHOLE, "corrupted copies of each row for the teacher to answer")
    corruption: float = option(
        0.1, kinds.SHARE, "the share of a copy's values that come from another row"
    )
    unlabelled: tuple[str, ...] = option((), kinds.SOURCES, "more rows for the teacher to answer")
    label_weight: float = option(0.1, kinds.FRACTION, "the true label's share in a row's target")


@dataclass(frozen=True)
class DistillConfig(TrainConfig):
    teacher: Path = option(
        Path(), kinds.PATH, "a run or a model file, or RUN,RUN,...", positional=True
    )
    teaching: TeachingConfig = TeachingConfig()
