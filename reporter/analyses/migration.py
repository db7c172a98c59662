"""The migration matrix of the grades, with its bandwidths and z-tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reporter.arrays import MISSING_CODE, Categories, IntArray
from reporter.predictions import Predictions, Targets
from reporter.results.rating import Migration
from reporter.stats.rating import compute_upper_tail_p, compute_weighted_bandwidths
from reporter.stats.undefined import UndefinedMetricError
from reporter.stats.variance import ContingencyTable

MAX_MIGRATION_GRADES = 100
UNGRADED_STATE_COUNT = 2
"""The destinations that follow the grades: default and exit."""
_MIN_VARIANCE = 1e-15
"""A smaller variance is rounding error."""


@dataclass(frozen=True, eq=False)
class Transitions:
    """The rows that enter the migration matrix, with their row and column indices in it."""

    origins: Categories
    destinations: IntArray
    targets: Targets
    unranked_row_count: int
    """The rows that are left out because one of their grades has no rank."""


def select_transitions(predictions: Predictions, grade_names: Sequence[str]) -> Transitions:
    """Return the migrations between `grade_names`, which are in order, best first."""
    ratings = predictions.ratings
    assert ratings is not None and ratings.origins is not None and ratings.destinations is not None
    is_selected = ratings.origins != MISSING_CODE
    if not ratings.is_derived:
        is_selected &= predictions.is_held_out
    ranks = {name: rank for rank, name in enumerate(grade_names)}
    indices = [ranks.get(name, MISSING_CODE) for name in ratings.grades.names]
    lookup = np.array([*indices, *range(len(ranks), len(ranks) + UNGRADED_STATE_COUNT)], np.int16)
    origins, destinations = lookup[ratings.origins], lookup[ratings.destinations]
    rows = is_selected & (origins != MISSING_CODE) & (destinations != MISSING_CODE)
    return Transitions(
        Categories(origins[rows], tuple(grade_names)),
        destinations[rows],
        predictions.targets[rows],
        int(is_selected.sum() - rows.sum()),
    )


def evaluate_migration(transitions: Transitions, column: str | None) -> Migration:
    """Tabulate and test `transitions`. `column` holds the previous grades, unless derived."""
    names = transitions.origins.names
    grade_count = len(names)
    if grade_count > MAX_MIGRATION_GRADES:
        raise UndefinedMetricError("too_many_grades")
    if not len(transitions.targets):
        raise UndefinedMetricError("no_previous_grade")
    counts = np.zeros((grade_count, grade_count + UNGRADED_STATE_COUNT))
    statistics: list[list[float | None]] = [[None] * grade_count for _ in names]
    for name, rows in transitions.origins.get_group_indices().items():
        origin, destinations = names.index(name), transitions.destinations[rows]
        table = ContingencyTable.from_targets(
            transitions.targets[rows], destinations.__getitem__, counts.shape[1]
        )
        counts[origin] = table.totals
        statistics[origin] = [_compute_z(table, origin, index) for index in range(grade_count)]
    mwb_upper, mwb_lower = compute_weighted_bandwidths(counts[:, :grade_count])
    return Migration(
        grades=list(names),
        counts=(counts if counts[:, grade_count:].any() else counts[:, :grade_count]).tolist(),
        mwb_upper=mwb_upper,
        mwb_lower=mwb_lower,
        z=statistics,
        p=[[None if z is None else compute_upper_tail_p(-z) for z in row] for row in statistics],
        column=column,
    )


def get_neighbor_index(origin: int, destination: int) -> int:
    """Return the column next to `destination`, towards the diagonal in the row `origin`."""
    return destination + (destination < origin) - (destination > origin)


def _compute_z(table: ContingencyTable, origin: int, destination: int) -> float | None:
    """Return the ECB's statistic, with a variance that allows for weights and clusters."""
    neighbor, total = get_neighbor_index(origin, destination), table.totals.sum()
    if destination == origin or not table.totals[[neighbor, destination]].any():
        return None
    contrast = np.zeros(len(table.totals))
    contrast[[neighbor, destination]] = 1, -1
    difference = table.sum_weight(contrast) / total
    variance = table.compute_variance((contrast - difference) / total)
    return float(difference / math.sqrt(variance)) if variance > _MIN_VARIANCE else None
