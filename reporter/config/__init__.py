"""The configuration of a run: its keys, their validation, and a view of them for each stage."""

from reporter.config.loading import is_report_file, load_config
from reporter.config.models import ModelConfig
from reporter.config.schema import Config
from reporter.config.views import (
    DatasetConfig,
    FairnessConfig,
    MailConfig,
    ModelListConfig,
    ReadConfig,
    SplitConfig,
    TrainingConfig,
)

__all__ = [
    "Config",
    "DatasetConfig",
    "FairnessConfig",
    "MailConfig",
    "ModelConfig",
    "ModelListConfig",
    "ReadConfig",
    "SplitConfig",
    "TrainingConfig",
    "is_report_file",
    "load_config",
]
