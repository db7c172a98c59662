"""Parse the sample column, and select the reference sample and the evaluation sample."""

import re
from collections.abc import Sequence

import numpy as np

from reporter.arrays import BoolArray, Categories, IntArray, choose_index_dtype, make_row_indexer
from reporter.config import DatasetConfig
from reporter.dataset.labels import parse_label_column
from reporter.exceptions import ConfigError, DataError, quote_value
from reporter.io.table import Table
from reporter.io.values import normalize_label
from reporter.options import format_option
from reporter.predictions import Samples
from reporter.text import format_list

MAX_SAMPLES = 20
TEST_FILE_SAMPLE_NAMES = ("train", "test")
"""The samples of a run with a test file: the data, and the test file."""

_ALIASES_BY_KEY: dict[str, Sequence[Sequence[str]]] = {
    "reference_sample": [("dev", "development", "train", "training")],
    "evaluation_sample": [
        ("oot", "outoftime"),
        ("test", "testing"),
        ("validation", "valid", "val"),
        ("holdout", "oos", "outofsample"),
    ],
}
"""The recognized names, without separators, in order of precedence."""


def parse_samples(table: Table, config: DatasetConfig) -> Samples | None:
    """Return each row's sample, from the sample column or the test file; None without either."""
    if config.test is not None:
        column = Categories(table.get_test_mask().astype(np.int8), TEST_FILE_SAMPLE_NAMES)
        return Samples(column, *TEST_FILE_SAMPLE_NAMES)
    if config.sample is None:
        return None
    remedy = f"Set {format_option('sample')} to the column that holds names such as dev and oot."
    column, _ = parse_label_column(table, config.sample, MAX_SAMPLES, remedy)
    names = column.names
    if len(names) < 2:
        content = f"only the sample {quote_value(names[0])}" if names else "no sample"
        raise DataError(
            f"Column {quote_value(config.sample)} holds {content}.",
            f"Provide a reference and an evaluation sample, or omit {format_option('sample')}.",
        )
    reference = _find_configured_sample("reference_sample", config.reference_sample, names)
    evaluation = _find_configured_sample("evaluation_sample", config.evaluation_sample, names)
    if reference is not None and reference == evaluation:
        raise ConfigError(
            f"{format_option('reference_sample')} and {format_option('evaluation_sample')} both "
            f"name {quote_value(reference)}.",
            f"Name two different samples. {_list_samples(names)}",
        )
    reference = reference or _recognize_sample("reference_sample", names, evaluation)
    evaluation = evaluation or _recognize_sample("evaluation_sample", names, reference)
    return Samples(column, reference, evaluation)


def has_sample_names(names: Sequence[str]) -> bool:
    """Return whether `names` includes a recognized reference and evaluation sample."""
    aliases = set(map(_get_alias, names))
    return all(
        any(aliases.intersection(group) for group in groups) for groups in _ALIASES_BY_KEY.values()
    )


def _find_configured_sample(key: str, value: str | None, names: Sequence[str]) -> str | None:
    """Return the member of `names` that `value`, the setting of `key`, denotes."""
    if value is None:
        return None
    for name in names:
        if normalize_label(name) == normalize_label(value):
            return name
    raise ConfigError(
        f"{format_option(key)} names {quote_value(value)}, which is not a sample.",
        _list_samples(names),
    )


def _recognize_sample(key: str, names: Sequence[str], excluded_name: str | None) -> str:
    """Return the only member of `names` that matches the first applicable aliases of `key`."""
    cause = "no name is recognised"
    for aliases in _ALIASES_BY_KEY[key]:
        matches = [name for name in names if name != excluded_name and _get_alias(name) in aliases]
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause = f"{format_list(map(quote_value, matches))} both qualify"
            break
    raise ConfigError(
        f"Cannot infer the {key.replace('_', ' ')}: {cause}.",
        f"Name it with {format_option(key)}. {_list_samples(names)}",
    )


def _get_alias(name: str) -> str:
    """Return `name` in lower case, without separators, or a suffix such as "set" or a year."""
    return re.sub(r"[\W_]+(sample|set)$|[\W_]*[hq]?\d.*|[\W_]+", "", name.casefold())


def _list_samples(names: Sequence[str]) -> str:
    return f"The samples are {format_list(map(quote_value, names), MAX_SAMPLES)}."


def group_rows_by_sample(samples: Samples, is_usable: BoolArray) -> IntArray | None:
    """Return the usable rows in stable order of sample, so that each sample is a view of them.

    Return None if the rows of each sample are already consecutive.
    """
    column = samples.column[make_row_indexer(is_usable)]
    if np.count_nonzero(np.diff(column.codes)) < np.count_nonzero(column.count_values()):
        return None
    indices: IntArray = np.flatnonzero(is_usable).astype(choose_index_dtype(len(is_usable)))
    return indices.take(np.argsort(column.codes, kind="stable"))
