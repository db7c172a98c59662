"""Score new rows with a fitted model, for `reporter predict` and `Report.get_estimator`."""

from reporter import progress
from reporter.concurrency import map_parallel
from reporter.config import ReadConfig
from reporter.dataset.features import RawFeatures, parse_feature_column
from reporter.exceptions import quote_value
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection, Table
from reporter.models.frames import apply_to_raw_frame, build_feature_frame
from reporter.models.predictor import FittedModel
from reporter.predictions import ModelOutput
from reporter.text import format_list

MAX_LISTED_CATEGORIES = 5


def read_feature_table(
    model: FittedModel, data: object, config: ReadConfig, other_columns: tuple[str, ...] = ()
) -> Table:
    """Read the features of `model`, and `other_columns`, from the path or frame `data`."""
    selection = ColumnSelection(
        config,
        text_columns=(*model.predictor.features, *other_columns),
        keeps_original=model.feature_kinds is None,
    )
    return read_table(data, selection)


def score_table(
    model: FittedModel, table: Table, config: ReadConfig, classes: tuple[str, ...]
) -> ModelOutput:
    """Return the output of `model` on `table`, and warn of categories that it has not seen."""
    if model.feature_kinds is None:
        names = model.predictor.features
        output, frame = apply_to_raw_frame(
            lambda raw_frame: model.compute_output(raw_frame, classes),
            RawFeatures.from_table(table, names, config),
            names,
            model.predictor.get_categories(),
        )
    else:
        kinds = model.feature_kinds
        columns = map_parallel(
            lambda name: parse_feature_column(table, name, config, kinds[name]), list(kinds)
        )
        frame = build_feature_frame(dict(zip(kinds, columns, strict=True)))
        output = model.compute_output(frame, classes)
    for name, values in model.find_unseen_categories(frame).items():
        examples = format_list(sorted(map(quote_value, values.unique())), MAX_LISTED_CATEGORIES)
        progress.log_warning(f"The model was not trained on {examples} in {quote_value(name)}.")
    return output
