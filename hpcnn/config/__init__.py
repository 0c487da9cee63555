"""The one definition of every option. None means that the data and the model decide."""

from hpcnn.config.data import DataConfig, SpellingConfig
from hpcnn.config.inference import (
    CascadeConfig,
    EvaluateConfig,
    ExportConfig,
    PredictConfig,
    SearchConfig,
)
from hpcnn.config.ranks import (
    MOST_THREADS,
    SETTINGS_OF,
    STRATEGY_NAMES,
    ComputeConfig,
    DoctorConfig,
    ParallelConfig,
    owners_of,
    settings_for,
)
from hpcnn.config.study import ClusterConfig, PlanConfig, ReportConfig, ScalingConfig, SiteConfig
from hpcnn.config.training import (
    ACTIVATIONS,
    ARCHITECTURE,
    NPT_MODELS,
    STALL_LIMIT,
    DistillConfig,
    ModelConfig,
    OptimizerConfig,
    SafetyConfig,
    StopConfig,
    TeachingConfig,
    TrainConfig,
)

__all__ = [
    "ACTIVATIONS",
    "ARCHITECTURE",
    "MOST_THREADS",
    "NPT_MODELS",
    "SETTINGS_OF",
    "STALL_LIMIT",
    "STRATEGY_NAMES",
    "CascadeConfig",
    "ClusterConfig",
    "ComputeConfig",
    "DataConfig",
    "DistillConfig",
    "DoctorConfig",
    "EvaluateConfig",
    "ExportConfig",
    "ModelConfig",
    "OptimizerConfig",
    "ParallelConfig",
    "PlanConfig",
    "PredictConfig",
    "ReportConfig",
    "SafetyConfig",
    "ScalingConfig",
    "SearchConfig",
    "SiteConfig",
    "SpellingConfig",
    "StopConfig",
    "TeachingConfig",
    "TrainConfig",
    "owners_of",
    "settings_for",
]
