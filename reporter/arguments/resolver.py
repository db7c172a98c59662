"""Replace each array among the keywords of `compare` with the name of a column that holds it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reporter import progress
from reporter.arguments.class_columns import (
    has_default_columns,
    infer_column_labels,
    list_classes,
    warn_of_assumed_order,
)
from reporter.arguments.frame_builder import FrameBuilder
from reporter.arguments.keywords import (
    COLUMN_KEYS,
    MAX_NAME_COUNT,
    SOURCE_KEY_BY_KEY,
    iter_column_names,
    normalize_keys,
)
from reporter.config import DatasetConfig, ModelListConfig
from reporter.config.fields import FrameInput
from reporter.config.job import RowIndexes
from reporter.config.loading import validate_config
from reporter.config.model_classes import ModelClassesConfig
from reporter.exceptions import ConfigError, DataError, quote_value
from reporter.io.dataframe import is_array_like, is_bare_array, is_data_frame
from reporter.models.array_conversion import convert_array_to_frame
from reporter.options import format_option

_DATA_SUBJECT = "The data"


def resolve_arguments(
    source: Any, keys: Mapping[str, Any]
) -> tuple[object, dict[str, Any], RowIndexes]:
    """Return the data and the keys of a job, and the indexes of the user's rows."""
    return _ArgumentResolver(source, keys).resolve_arguments()


class _ArgumentResolver:
    def __init__(self, source: Any, keys: Mapping[str, Any]) -> None:
        self._source, self._keys = source, normalize_keys(keys)
        features: Any = self._keys.get("features")
        self._feature_names = list(map(str, features)) if is_array_like(features) else []
        self._has_models = self._keys.get("models") is not None
        self._is_array = is_bare_array(source)
        if self._is_array:
            source = convert_array_to_frame(source, self._feature_names, _DATA_SUBJECT)
        self._is_in_memory = source is None or is_data_frame(source)
        self._data = FrameBuilder(source if self._is_in_memory else None, "the data")
        if self._is_array:
            self._data.index = None
        self._test: FrameBuilder | None = None
        self._test_target: Any = None

    def resolve_arguments(self) -> tuple[object, dict[str, Any], RowIndexes]:
        keys = self._keys
        self._open_test_data()
        self._resolve_target()
        for key in COLUMN_KEYS:
            if is_array_like(keys.get(key)):
                keys[key] = self._add_array(keys[key], key, format_option(key))
        if keys.get("segments") is not None:
            keys["segments"] = [
                self._add_array(values, name or "segment", format_option("segments"), bool(name))
                if is_array_like(values)
                else values
                for name, values in self._iter_entries(keys["segments"])
            ]
        self._resolve_models()
        self._hide_added_segments()
        self._set_positional_features()
        if self._test is not None:
            keys["test"] = FrameInput(self._test.build_frame())
        if self._source is None and self._data.row_count is None:
            raise ConfigError(
                "The data is None, so there is no column to read.",
                "Pass a data frame, or arrays: compare(None, target=y, scores={'name': array}).",
            )
        data = self._data.build_frame() if self._is_in_memory else self._source
        indexes = RowIndexes(
            _get_index(self._data) if self._is_in_memory else None,
            None if self._test is None else _get_index(self._test),
        )
        return data, keys, indexes

    def _open_test_data(self) -> None:
        test = self._keys.get("test")
        if isinstance(test, tuple | list) and len(test) == 2 and is_array_like(test[1]):
            test, self._test_target = test
        elif not (is_data_frame(test) or is_bare_array(test)):
            return
        subject, is_array = "the test data", test is not None and not is_data_frame(test)
        if is_array or (self._is_array and has_default_columns(test)):
            test = self._convert_test_array(test)
        self._test = FrameBuilder(test, subject)
        if is_array:
            self._test.index = None

    def _convert_test_array(self, array: Any) -> pd.DataFrame:
        names = self._data.source_names
        frame = convert_array_to_frame(array, names, "The test data")
        if not (self._is_array and list(frame.columns) == names):
            raise DataError(
                f"The test data is an array with {frame.shape[1]} columns, but the data "
                + (f"has {len(names)}." if self._is_array else "has named columns."),
                "Pass both as frames, or both as arrays with the same columns.",
            )
        return frame

    def _resolve_target(self) -> None:
        target, subject = self._keys.get("target"), format_option("target")
        if is_array_like(target):
            labels = self._align_series(self._data, target, subject)
            name = labels.name if isinstance(labels.name, str) and labels.name else None
            is_derived = name in self._data.source_names
            copies = self._remove_target_copies(labels, name)
            is_derived = is_derived and name not in copies
            name = name or next(iter(copies), "target")
            name = self._keys["target"] = self._data.make_unique_name(name, self._feature_names)
            self._data.add_column(name, labels)
            test = self._test if self._test_target is None else None
            if is_derived and self._keys.get("test") is not None and self._test_target is None:
                raise DataError(
                    f"{subject} differs from column {quote_value(labels.name)} of the data, so "
                    "that column cannot supply the labels of the test data.",
                    "Pass its labels too: test=(X_test, y_test).",
                )
            if test is not None and not test.find_column(name):
                raise DataError(
                    f"The test data has no column {quote_value(name)} for the target.",
                    "Pass its labels too: test=(X_test, y_test).",
                )
        if self._test is not None and self._test_target is not None:
            if target is None:
                raise ConfigError(f"test=(X_test, y_test) requires {subject}.", "Add it.")
            name = str(self._keys["target"])
            labels = self._align_series(self._test, self._test_target, "The test target")
            self._test.remove_column(self._test.find_column(name) or name)
            self._test.add_column(name, labels)

    def _remove_target_copies(self, labels: pd.Series, name: str | None) -> list[str]:
        """Remove the columns that would leak `labels`; return those that equal them."""
        copies = self._data.list_recoded_columns(labels)
        # A derived Series, such as `frame.days_late > 90`, keeps the name of its column.
        if name in self._data.source_names and name not in copies:
            copies.append(name)
        equal_copies = [column for column in copies if self._data.has_equal_column(column, labels)]
        named_columns = set(iter_column_names(self._keys))
        for column in copies:
            if column in equal_copies and column in self._feature_names:
                raise ConfigError(
                    f"The feature {quote_value(column)} equals the target.",
                    f"Remove it from {format_option('features')}.",
                )
            if column in named_columns or not (self._has_models or column in (name, *equal_copies)):
                continue
            self._data.remove_column(column)
            if self._has_models and not (column == name and column in equal_copies):
                progress.log_warning(
                    f"Column {quote_value(column)} holds the target, so it is not a feature."
                )
        return equal_copies

    def _resolve_models(self) -> None:
        """Move the arrays and the named columns of the score keys to `models`."""
        entries: list[object] = []
        for key, source_key in SOURCE_KEY_BY_KEY.items():
            value = self._keys.get(key)
            if value is None or (not isinstance(value, Mapping) and self._is_column_list(value)):
                continue
            del self._keys[key]
            if key == "scores" and is_data_frame(value) and not isinstance(value, Mapping):
                value = self._split_score_frame(value)
            named_values = list(self._iter_entries(value))
            for number, (name, values) in enumerate(named_values, start=1):
                is_column_list = key == "class_scores" and self._is_column_list(values)
                if is_column_list or not is_array_like(values):
                    entries.append({source_key: values} | ({"name": name} if name else {}))
                    continue
                default_name = f"model {number}" if named_values[1:] else "model"
                name = name or _get_array_name(values) or default_name
                entries.append({"name": name} | self._add_scores(key, name, values))
        if entries:
            models = {"models": self._keys["models"]} if self._has_models else {}
            self._keys["models"] = [*entries, *validate_config(ModelListConfig, models).models]

    def _split_score_frame(self, frame: Any) -> Any:
        """Return `frame` if its columns are one model's classes, else its columns by name."""
        scores = self._align_values(self._data, frame, format_option("scores"))
        if isinstance(scores, pd.Series) or has_default_columns(scores):
            return frame
        with suppress(DataError):
            self._infer_column_labels("model", scores)
            return frame
        return {str(name): scores[name].to_numpy() for name in scores}

    def _add_scores(self, key: str, name: str, values: Any) -> dict[str, Any]:
        """Add the output of the model `name`; return the keys of its `ModelConfig`."""
        subject = f"{quote_value(name)} in {format_option(key)}"
        values, test_values = self._split_pair(values)
        scores = self._align_values(self._data, values, subject)
        if isinstance(scores, pd.Series):
            if key == "class_scores" and scores.dtype != object:
                raise DataError(
                    f"{subject} has one column, but requires one for each class.",
                    f"Pass a single score with {format_option('scores')}.",
                )
            pair = values if test_values is None else (values, test_values)
            return {SOURCE_KEY_BY_KEY[key]: self._add_array(pair, name, subject, True)}
        if key not in ("scores", "class_scores"):
            raise DataError(
                f"{subject} has {scores.shape[1]} columns, but requires one.",
                f"Pass a column for each class with {format_option('class_scores')}.",
            )
        labels = self._get_configured_labels(name, scores) or self._infer_column_labels(
            name, scores
        )
        if has_default_columns(scores) and not self._model_classes.keys() & {name, ""}:
            warn_of_assumed_order(name, labels)
        test_scores = None
        if self._test is not None and test_values is not None:
            test_scores = self._test.align_values(test_values, f"The test array of {subject}")
            if list(getattr(test_scores, "columns", ())) != list(scores.columns):
                raise DataError(
                    f"The two arrays of {subject} have different columns.",
                    "Pass the same columns, in the same order, for the data and the test data.",
                )
        columns = [
            self._add_series(
                scores.iloc[:, index],
                None if test_scores is None else test_scores[scores.columns[index]],
                f"{name} {label}",
                subject,
            )
            for index, label in enumerate(labels)
        ]
        return {"class_scores": columns, "classes": labels}

    def _get_configured_labels(self, name: str, scores: pd.DataFrame) -> list[str]:
        """Return the labels that `model_classes` gives the unnamed columns of the model `name`."""
        labels = self._model_classes.get(name, self._model_classes.get("", ()))
        if not (labels and has_default_columns(scores)):
            return []
        if len(labels) != scores.shape[1]:
            raise ConfigError(
                f"{format_option('model_classes')} has {len(labels)} labels, but the scores of "
                f"{quote_value(name)} have {scores.shape[1]} columns.",
                "Give one label for each column.",
            )
        return list(labels)

    @cached_property
    def _model_classes(self) -> Mapping[str, tuple[str, ...]]:
        keys = {"model_classes": self._keys.get("model_classes")}
        return validate_config(ModelClassesConfig, keys).model_classes

    def _infer_column_labels(self, name: str, scores: pd.DataFrame) -> list[str]:
        builders = filter(None, (self._data, self._test))
        classes = list_classes(builders, str(self._keys.get("target")))
        return infer_column_labels(name, scores, classes)

    def _add_array(self, values: Any, name: str, subject: str, is_named: bool = False) -> str:
        """Add one array, or a pair for the data and the test data; return the column's name.

        Unless `is_named`, the name of a Series takes precedence over `name`.
        """
        values, test_values = self._split_pair(values)
        series, test_series = self._align_series(self._data, values, subject), None
        if self._test is not None and test_values is not None:
            test_series = self._align_series(
                self._test, test_values, f"The test array of {subject}"
            )
        name = name if is_named else _get_array_name(series) or name
        return self._add_series(series, test_series, name, subject)

    def _add_series(
        self, series: pd.Series, test_series: pd.Series | None, name: str, subject: str
    ) -> str:
        # A column of the data that is passed as a Series has the same role as if it were named.
        names = filter(None, (_get_array_name(series), name))
        column = next((x for x in names if self._data.has_equal_column(x, series)), None)
        column = column or self._data.make_unique_name(name, self._feature_names)
        self._data.add_column(column, series)
        if self._test is None:
            return column
        source_name = _get_array_name(series)
        if test_series is None and source_name and not self._data.find_column(source_name):
            test_column = self._test.find_column(source_name)
            test_series = None if test_column is None else self._test.get_column(test_column)
        if test_series is not None:
            self._test.add_column(column, test_series)
        elif not self._test.find_column(column):
            raise DataError(
                f"{subject} has no values for the test data.",
                f"Pass a pair of arrays, (values, test_values), or add the column "
                f"{quote_value(column)} to the test data.",
            )
        return column

    def _hide_added_segments(self) -> None:
        """Drop the segment arrays from the features, since a function receives the segments."""
        segments = self._keys.get("segments") or ()
        added_names = [name for name in segments if self._data.is_added(name)]
        if not (added_names and self._has_models) or "features" in self._keys:
            return
        from reporter.models.function_predictor import is_custom_classifier, is_function

        keys = {key: self._keys[key] for key in ("models", "drops") if key in self._keys}
        config = validate_config(DatasetConfig, keys | {"target": ""})
        if any(is_function(x.model) or is_custom_classifier(x.model) for x in config.models):
            self._keys["drops"] = [*config.drops, *added_names]

    def _set_positional_features(self) -> None:
        """Let a model that was fitted without column names use the unnamed columns in order."""
        is_unnamed = self._is_array or has_default_columns(self._source)
        if is_unnamed and self._has_models and "features" not in self._keys:
            self._keys["features"] = list(filter(self._is_feature, self._data.source_names))

    def _is_feature(self, name: str) -> bool:
        return self._data.find_column(name) is not None and name not in iter_column_names(
            self._keys
        )

    def _iter_entries(self, value: Any) -> Iterator[tuple[str | None, Any]]:
        """Yield the optional name and the column or array of each entry of a plural keyword."""
        if isinstance(value, Mapping):
            yield from ((str(name), values) for name, values in value.items())
        elif is_array_like(value) and (self._is_column_list(value) or self._is_array_list(value)):
            yield from ((None, values) for values in value)
        else:
            yield None, value

    def _is_array_list(self, value: Any) -> bool:
        is_sequence = isinstance(value, list | tuple) and self._split_pair(value)[1] is None
        return is_sequence and len(value) != self._data.row_count and any(map(is_array_like, value))

    def _is_column_list(self, value: Any) -> bool:
        """Return whether `value` names columns, rather than holding a value for each row."""
        if not is_array_like(value):
            return True
        if len(value) > MAX_NAME_COUNT or self._source is None:
            return False
        if len(getattr(value, "shape", ())) > 1:
            return False
        names = value.to_pylist() if hasattr(value, "to_pylist") else list(value)
        if not all(isinstance(name, str | int | np.integer) for name in names):
            return False
        if all(isinstance(name, str) and self._data.find_column(name) for name in names):
            return True
        if not self._is_in_memory and isinstance(value, list | tuple):
            return True
        # Unknown text is a misspelt name, but an unknown integer is a score.
        are_names = all(isinstance(x, str) or self._data.find_column(str(x)) for x in names)
        return are_names and len(set(names)) == len(names) != self._data.row_count

    def _split_pair(self, values: Any) -> tuple[Any, Any]:
        """Return the array for the data, and the one for the test data or None."""
        is_pair = isinstance(values, tuple) and len(values) == 2 and all(map(is_array_like, values))
        return values if is_pair and self._test is not None else (values, None)

    def _align_values(
        self, builder: FrameBuilder, values: Any, subject: str
    ) -> pd.Series | pd.DataFrame:
        if builder is self._data and not self._is_in_memory:
            raise ConfigError(
                f"{subject} is an array, but the data is not a frame in memory.",
                "Name a column, or read the data into a pandas or Polars frame.",
            )
        if builder is self._data and self._has_only_test_length(values):
            raise DataError(
                f"{subject} has the length of the test data, but the data needs values too.",
                "Pass a pair of arrays, (values, test_values), or pass the test rows as the data.",
            )
        return builder.align_values(values, subject)

    def _has_only_test_length(self, values: Any) -> bool:
        if self._test is None or not is_array_like(values):
            return False
        length = values.shape[0] if hasattr(values, "shape") else len(values)
        return length == self._test.row_count and self._data.row_count not in (None, length)

    def _align_series(self, builder: FrameBuilder, values: Any, subject: str) -> pd.Series:
        aligned = self._align_values(builder, values, subject)
        if isinstance(aligned, pd.DataFrame):
            raise DataError(
                f"{subject} has {aligned.shape[1]} columns, but requires one.",
                "Pass one value for each row.",
            )
        return aligned


def _get_array_name(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def _get_index(builder: FrameBuilder) -> pd.Index:
    return pd.RangeIndex(builder.row_count or 0) if builder.index is None else builder.index
