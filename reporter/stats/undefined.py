"""The exception and the reason codes for metrics that are undefined on the data."""

from collections.abc import Callable
from typing import TypeVarTuple

from reporter.records import Estimate

REASON_CLASS_ABSENT = "class_absent"
REASON_CLASS_NEVER_PREDICTED = "class_never_predicted"
REASON_LABELS_ONLY = "labels_only"
REASON_NO_OUTCOMES = "no_outcomes"
REASON_NO_PROBABILITY = "no_probability"
REASON_NOT_INDEPENDENT = "not_independent"
REASON_TWO_CLASSES_ONLY = "two_classes_only"

_Arguments = TypeVarTuple("_Arguments")


class UndefinedMetricError(Exception):
    """A metric is undefined on the data. The message is a reason code, not a sentence."""


def try_estimate(compute: Callable[[*_Arguments], Estimate], *arguments: *_Arguments) -> Estimate:
    """Return `compute(*arguments)`, or an undefined estimate on `UndefinedMetricError`."""
    try:
        return compute(*arguments)
    except UndefinedMetricError as error:
        return Estimate.make_undefined(str(error))
