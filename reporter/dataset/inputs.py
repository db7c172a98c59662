"""Parse the model inputs that a report describes: the drift columns and the characteristics."""

from reporter.arrays import Categories, Column
from reporter.concurrency import map_parallel
from reporter.config import DatasetConfig
from reporter.dataset.features import parse_feature_column
from reporter.dataset.labels import parse_label_column
from reporter.exceptions import ConfigError, DataError, quote_value
from reporter.io import limits
from reporter.io.table import Table
from reporter.options import format_option
from reporter.spill import SpilledColumn, count_concurrent_loads


def parse_drift_columns(table: Table, config: DatasetConfig) -> dict[str, Column]:
    """Parse the columns `config.drifts` of `table`."""
    names = list(dict.fromkeys(config.drifts))
    columns = map_parallel(lambda name: _parse_input(table, name, "drifts", config), names)
    return dict(zip(names, columns, strict=True))


def spill_characteristics(table: Table, config: DatasetConfig) -> dict[str, SpilledColumn]:
    """Remove the columns `config.characteristics` from `table`, and parse and spill each."""

    def spill_column(name: str) -> SpilledColumn:
        column = _parse_input(table.pop_column(name), name, "characteristics", config)
        return SpilledColumn.from_column(column)

    names = list(dict.fromkeys(config.characteristics))
    columns = map_parallel(spill_column, names, count_concurrent_loads(len(table)))
    return dict(zip(names, columns, strict=True))


def _parse_input(table: Table, name: str, key: str, config: DatasetConfig) -> Column:
    """Parse the column `name`, which the configuration key `key` lists."""
    feature = parse_feature_column(table, name, config)
    if feature.kind != "number" and name in config.bins:
        raise ConfigError(
            f"Column {quote_value(name)} has an entry in bins, but is not numeric.",
            "Remove the entry: edges and special values apply to numbers only.",
        )
    if feature.kind == "date" and key == "characteristics":
        raise DataError(
            f"Column {quote_value(name)} holds dates, which cannot be a characteristic.",
            f"Convert it to a number, such as an age, or use {format_option('period')}.",
        )
    if not isinstance(feature.values, Categories):
        return feature.values
    remedy = f"Remove it from {format_option(key)}."
    return parse_label_column(table, name, limits.MAX_GROUPS, remedy, feature.values)[0]
