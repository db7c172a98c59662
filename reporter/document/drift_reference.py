"""The names of the reference that drift is measured against, and the labels of its bins."""

import math

from reporter.results import Results
from reporter.results.monitoring import BinnedDistribution, InputDrift, MonitoringReference

_CONSTANT_HALF_WIDTH = 1e-6
"""Of the bin that `compute_bin_edges` puts around a constant, relative to its magnitude."""


def describe_reference(reference: MonitoringReference) -> str:
    """Return the name of `reference`, qualified if it is a sample of the baseline report."""
    if reference.from_baseline and reference.is_sample:
        return f"the baseline’s {reference.name} sample"
    return reference.name


def describe_input_reference(results: Results, drift: InputDrift) -> str:
    """Return the name of the reference of `drift`, qualified as by `describe_reference`."""
    # This run's own sample of that name may be the reference of a newly monitored input.
    if drift.reference_name != results.setup.reference_sample:
        for model in results.models:
            if model.stability and model.stability.reference.name == drift.reference_name:
                return describe_reference(model.stability.reference)
    return drift.reference_name


def list_constant_bin_labels(distribution: BinnedDistribution) -> list[str]:
    """Return the labels of the three intervals around a constant reference; else none."""
    if distribution.edges is None or len(distribution.edges) != 2:
        return []
    low, high = distribution.edges
    value = (low + high) / 2
    if not math.isclose(high - value, _CONSTANT_HALF_WIDTH * max(abs(value), 1), rel_tol=1e-6):
        return []
    return [f"{operator} {round(value, 12):z.12g}" for operator in "<=>"]
