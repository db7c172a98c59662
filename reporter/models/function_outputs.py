"""Convert the return value of a user's scoring function to an array, and infer what it means."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype

from reporter import progress
from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.dataset.labels import find_class_index, infer_positive_label, sort_labels
from reporter.dataset.scores import ScoreColumns, ValidatedScores, strip_common_affixes
from reporter.exceptions import ModelError, quote_value
from reporter.io.values import normalize_label
from reporter.options import format_option
from reporter.predictions import OutputKind
from reporter.text import format_list

_SHAPE_REMEDY = "Return one score for each row, or a column of scores for each class."


@dataclass(frozen=True, eq=False)
class FunctionOutput:
    """The values that a model returned, in the row order of its input and with none missing."""

    model_name: str
    values: pd.DataFrame

    @classmethod
    def from_result(cls, model_name: str, result: Any, inputs: pd.DataFrame) -> "FunctionOutput":
        """Align `result` with `inputs`, which has a default index, or raise `ModelError`."""
        values = _convert_to_frame(model_name, result)
        if len(values) != len(inputs):
            raise ModelError(
                f"{model_name} returns {len(values):,} values for {len(inputs):,} rows.",
                "Return a value for each row of the argument; it must not drop rows with blanks.",
            )
        if not inputs.index.isin(values.index).all():
            raise ModelError(
                f"{model_name} returns an index that differs from that of its argument.",
                "Keep the index of the argument, or return an array in the order of its rows.",
            )
        values = values.reindex(inputs.index).infer_objects()
        is_invalid = (values.isna() | values.isin([np.inf, -np.inf])).any(axis=1).to_numpy()
        if is_invalid.any():
            blank_names = inputs.columns[inputs[is_invalid].isna().any()]
            names = format_list(map(quote_value, blank_names))
            raise ModelError(
                f"{model_name} returns a missing or infinite value for {is_invalid.sum():,} of "
                f"{len(inputs):,} rows" + (f", which have blanks in {names}." if names else "."),
                "All models are evaluated on the same rows, so fill in the inputs of those rows "
                "or remove them.",
            )
        return cls(model_name, values)

    @property
    def column_count(self) -> int:
        """The number of values for each row."""
        return self.values.shape[1]

    def to_scores(self) -> FloatArray:
        """Return the values as numbers, of shape (rows, `column_count`)."""
        if not all(map(is_numeric_dtype, self.values.dtypes)):
            raise ModelError(
                f"{self.model_name} returns scores that are not numbers.", _SHAPE_REMEDY
            )
        return self.values.to_numpy(np.float64)

    def holds_labels(self, classes: tuple[str, ...]) -> bool:
        """Return whether the values are text, or else numbers or booleans that equal `classes`."""
        if self.column_count > 1:
            return False
        column = self.values.iloc[:, 0]
        if not is_numeric_dtype(column):
            return True
        distinct_values = column.unique()
        if len(distinct_values) > len(classes):
            return False
        # A constant such as 0.0 is a score, as it is in a column.
        if is_float_dtype(column) and len(distinct_values) == 1:
            return False
        keys = {normalize_label(str(value)) for value in distinct_values}
        return keys <= set(map(normalize_label, classes))

    @property
    def is_boolean(self) -> bool:
        """Whether there is one boolean for each row."""
        return self.column_count == 1 and is_bool_dtype(self.values.iloc[:, 0])

    def to_class_indices(self, labels: tuple[str, ...]) -> IntArray:
        """Return the index in `labels` of each value."""
        codes, distinct_values = pd.factorize(self.values.iloc[:, 0])
        indices = [find_class_index(str(value), labels) for value in distinct_values]
        if None in indices:
            raise ModelError(
                f"{self.model_name} returns {quote_value(distinct_values[indices.index(None)])}, "
                f"which is not one of the classes {format_list(map(quote_value, labels))}.",
                "Return numeric scores, or the labels of the target column.",
            )
        return np.array(indices)[codes]

    def find_column_labels(self, classes: tuple[str, ...]) -> tuple[str, ...] | None:
        """Return the class that each column is named after, or None for default column names."""
        names = list(map(str, self.values.columns))
        if names == list(map(str, range(len(names)))):
            return None
        for labels in (tuple(names), tuple(strip_common_affixes(names))):
            if all(find_class_index(name, labels) is not None for name in classes):
                return labels
        raise ModelError(
            f"{self.model_name} returns the columns {format_list(map(quote_value, names))}, which "
            f"do not name the classes {format_list(map(quote_value, classes))}.",
            "Name each column after its class; a common prefix such as p_ is allowed.",
        )

    def infer_column_order(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """Return `classes` in scikit-learn's order, for columns that have no names."""
        labels, option = tuple(sort_labels(classes)), format_option("model_classes")
        listed_labels = format_list(map(quote_value, labels))
        if (positive_label := infer_positive_label(classes)) is not None:
            return tuple(sorted(classes, key=lambda label: label == positive_label))
        if len(classes) == 2 and labels != classes:
            raise ModelError(
                f"{self.model_name} returns two unnamed columns, and the positive class "
                f"{quote_value(classes[1])} can be either.",
                f"Give the order of {listed_labels} in {option}, or return one score.",
            )
        if len(classes) > 2 and not all(map(str.isdigit, labels)):
            progress.log_warning(
                f"The columns of {self.model_name} are taken as {listed_labels}; {option} sets "
                "another order."
            )
        return labels

    def validate_scores(
        self, declared_kind: OutputKind | None, counts: FloatArray | None
    ) -> ValidatedScores:
        """Validate the scores and infer their kind, by the rules for score columns."""
        scores = self.to_scores()
        # Of two columns, only one is evaluated.
        indices = range(1, 2) if self.column_count == 2 else range(self.column_count)
        arrays = [scores[:, index] for index in indices]
        columns = ScoreColumns(self, list(map(str, indices)), arrays, counts)
        return columns.validate_scores(declared_kind, np.ones(len(scores), dtype=bool))

    def make_cell_error(
        self, mask: BoolArray, column: str, problem: str, remedy: str
    ) -> ModelError:
        """Build the error for `ScoreColumns`, whose `remedy` applies only to a table's cells."""
        value = self.to_scores()[mask.argmax(), int(column)]
        return ModelError(
            f"{self.model_name} returns {value:g}, which {problem}.",
            f"Correct the function, or set the kind of its scores with {format_option('kinds')}.",
        )


def _convert_to_frame(model_name: str, result: Any) -> pd.DataFrame:
    if hasattr(result, "to_pandas"):
        result = result.to_pandas()
    if isinstance(result, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(result)
    else:
        try:
            # An object array keeps None in a list of numbers recognizable as missing.
            array = np.asarray(result, dtype=object if isinstance(result, list) else None)
        except (TypeError, ValueError):
            array = np.empty(())
        frame = pd.DataFrame(array if array.ndim in (1, 2) else None)
    if frame.columns.empty:
        shape = getattr(result, "shape", None)
        description = f"shape {shape}" if shape else f"type {type(result).__name__}"
        value = "None" if result is None else f"a value of {description}"
        raise ModelError(f"{model_name} returns {value}.", _SHAPE_REMEDY)
    return frame
