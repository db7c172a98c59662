"""Compare classification models and write an auditable HTML and PDF report."""

from typing import TYPE_CHECKING

from reporter.exceptions import (
    ConfigError,
    DataError,
    ModelError,
    OutputError,
    RenderError,
    ReporterError,
)

if TYPE_CHECKING:
    from reporter.api import compare
    from reporter.report import Report

__version__ = "0.1.0"
__all__ = [
    "ConfigError",
    "DataError",
    "ModelError",
    "OutputError",
    "RenderError",
    "Report",
    "ReporterError",
    "compare",
]


def __getattr__(name: str) -> object:
    # Import lazily so that `reporter --help` does not import NumPy.
    if name == "compare":
        from reporter.api import compare

        return compare
    if name == "Report":
        from reporter.report import Report

        return Report
    raise AttributeError(f"module 'reporter' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
