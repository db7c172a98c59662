"""Cluster codes are int32, and their products with other codes must not overflow."""

import numpy as np
import pyarrow as pa

from reporter.arrays import Categories
from reporter.dataset.labels import encode_identifiers
from reporter.dataset.ratings import _derive_migrations
from reporter.dataset.roles import _filter_repeated_rows
from reporter.predictions import Predictions, Ratings, Targets
from reporter.stats.individuals import count_individuals

COLLIDING_CODES = np.array([0, 2**30, 2**30], dtype=np.int32)
"""Multiplied by 4 in int32, all are 0."""


def test_missing_identifiers_get_unique_int32_codes():
    codes = encode_identifiers(pa.chunked_array([["a", None, "a", None]]))
    assert (codes.dtype, codes.tolist()) == (np.int32, [0, 1, 0, 2])


def test_individuals_with_large_codes_stay_distinct():
    column = Categories(np.zeros(3, np.int8), tuple("abcd"))
    targets = Targets(np.zeros(3, np.int8), clusters=COLLIDING_CODES)
    assert count_individuals(column, targets).tolist() == [2, 0, 0, 0]


def test_large_ids_are_not_repeats_of_other_ids():
    rows, _ = _filter_repeated_rows(np.arange(3), COLLIDING_CODES, np.full(3, 2, np.int8))
    assert rows.tolist() == [1, 2]


def test_large_ids_migrate_only_to_their_own_rows():
    codes, zeros = np.arange(3, dtype=np.int8), np.zeros(3, np.int8)
    ratings = Ratings(Categories(codes, tuple("ABC")))
    predictions = Predictions(("0", "1"), Targets(zeros), (), zeros)
    migrations = _derive_migrations(ratings, predictions, COLLIDING_CODES, codes)
    assert migrations.destinations[:2].tolist() == [ratings.default_code + 1, 2]
