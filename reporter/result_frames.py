"""A report's metrics and predictions as pandas frames. `Report` imports this module on demand."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reporter import progress
from reporter.arrays import IntArray
from reporter.dataset.label_values import restore_label_values
from reporter.exceptions import DataError, summarize_error
from reporter.metrics import DECISION_METRICS, SCORE_METRICS
from reporter.predictions import Role
from reporter.records import Estimate
from reporter.results import Results
from reporter.results.models import ModelResults

ROLE_NAMES = {
    Role.EVALUATION: "evaluation",
    Role.TUNING: "training",
    Role.PENDING: "pending",
    Role.PURGED: "purged",
    Role.OTHER_SAMPLE: "other sample",
    Role.TRAINING_ONLY: "training only",
}
_ESCAPED_FORMULA_PATTERN = r"^'(?=[\t\r\n]|\s*[-+=@＝＠－＋])"
"""The apostrophe that `serialize_csv` puts before a formula."""


def build_metrics_frame(results: Results, at_cutoff: bool) -> pd.DataFrame:
    """Return the metrics of each model in the order of the ranking, each with its interval."""
    rows = [_collect_metrics(model, at_cutoff) for model in results.ranked_models]
    return pd.DataFrame(rows, index=pd.Index(results.ranking, name="model"), dtype=float)


def _collect_metrics(model: ModelResults, at_cutoff: bool) -> dict[str, float | None]:
    point = model.at_cutoff if at_cutoff else model.proposed_point
    undefined = Estimate(value=None)
    row: dict[str, float | None] = {}

    def add_estimate(key: str, estimate: Estimate) -> None:
        row.update({key: estimate.value, f"{key}_low": estimate.low, f"{key}_high": estimate.high})

    for metric in SCORE_METRICS:
        add_estimate(metric.key, model.get_metric(metric.key))
    row["threshold"] = point.threshold if point else None
    for metric in DECISION_METRICS:
        add_estimate(metric.key, point.get_metric(metric.key) if point else undefined)
    if point and point.cost:
        add_estimate("cost", point.cost)
    return row


def build_row_index(sources: Sequence[tuple[pd.Index | None, IntArray]]) -> pd.Index:
    """Concatenate the labels of rows, given as each source's index or None, and line numbers."""
    first, *others = [
        pd.Index(lines.astype(np.int64), name="line") if index is None else index[lines - 1]
        for index, lines in sources
        if len(lines)
    ]
    return first.append(others) if others else first


def build_prediction_frame(
    columns: Sequence[tuple[str, Any]],
    index: pd.Index,
    roles: Any,
    label_values: Mapping[str, object],
    has_id: bool,
) -> pd.DataFrame:
    """Return `columns` with the column "role" after the target.

    `columns` are the id if `has_id`, the target, and the models' scores and text labels.
    `label_values` maps those labels to the data's values.
    """
    names, series = [name for name, _ in columns], []
    for position, (_, values) in enumerate(columns):
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        column = values.to_pandas() if is_arrow else pd.Series(values)
        is_label = position >= has_id and not pd.api.types.is_float_dtype(column)
        series.append(column.map(label_values) if is_label else column)
    names.insert(has_id + 1, "role")
    # A model can have the name of an earlier column.
    for position in range(len(names)):
        while names[position] in names[:position]:
            names[position] += "_"
    series.insert(has_id + 1, pd.Series(roles))
    frame: pd.DataFrame = pd.concat(series, axis=1)
    return frame.set_axis(names, axis="columns").set_axis(index)


def read_prediction_frame(path: Path, results: Results) -> pd.DataFrame:
    """Read the predictions.csv of `results`, indexed by line number."""
    has_id = "id" in results.provenance.settings
    score_names = {model.name for model in results.models} | {
        f"{model.name} score {label}" for model in results.models for label in results.data.classes
    }
    try:
        # The header is read as a row, because a model can have the name of another column.
        text = pd.read_csv(path, header=None, dtype=str, keep_default_na=False, na_values=[""])
        text = text.replace(_ESCAPED_FORMULA_PATTERN, "", regex=True)
        columns = []
        for position, name in enumerate(text.iloc[0]):
            values = text.iloc[1:, position].reset_index(drop=True)
            is_score = position > has_id + 1 and name in score_names
            columns.append((name, values.astype(float) if is_score else values))
        index = pd.Index(columns.pop(0)[1].astype(np.int64), name="line")
        is_pending = columns[has_id][1].isna()
    except (OSError, ValueError, IndexError) as error:
        raise DataError(
            f"{path} cannot be read: {summarize_error(error)}.",
            "Check the report with `reporter verify`.",
        ) from error
    roles = np.where(is_pending, ROLE_NAMES[Role.PENDING], ROLE_NAMES[Role.EVALUATION])
    if np.count_nonzero(~is_pending) != results.data.rows_evaluated:
        progress.log_warning(
            f"{path.name} does not mark the rows whose outcome is known but immature, so `role` is "
            "missing for every row with an outcome."
        )
        roles = np.where(is_pending, roles, np.array(None))
    label_values = restore_label_values(results.data.classes)
    return build_prediction_frame(columns, index, roles, label_values, has_id)
