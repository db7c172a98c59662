"""Suppression of the migration rows, exposures and tests that describe too few individuals."""

from reporter.analyses.grades import add_band_tests, select_assessed_rows
from reporter.analyses.migration import select_transitions
from reporter.arrays import make_row_indexer
from reporter.predictions import Predictions
from reporter.results import Results
from reporter.results.models import ModelResults
from reporter.results.rating import Migration
from reporter.results.redaction import WITHHELD_NAME
from reporter.stats.individuals import count_individuals, drop_site_clusters


def suppress_rating_cells(results: Results, predictions: Predictions, min_size: int) -> Results:
    """Return `results` without the rating values that rest on under `min_size` individuals."""
    rating = results.rating
    if rating is None:
        return results
    update = {
        "homogeneity": [test for test in rating.homogeneity if test.effective_size >= min_size],
        "migration": rating.migration
        and _suppress_migration(rating.migration, predictions, min_size),
    }
    sparse_grades = _find_sparse_exposures(predictions, min_size)
    models = [
        _suppress_exposures(model, sparse_grades)
        if model.grade_total
        # Coarsening may have merged a challenger's bands, which invalidates their tests.
        else model.model_copy(
            update={"bands": add_band_tests(model.bands, rating.asset_correlation)}
        )
        for model in results.models
    ]
    return results.model_copy(update={"rating": rating.model_copy(update=update), "models": models})


def _suppress_migration(migration: Migration, predictions: Predictions, min_size: int) -> Migration:
    assert predictions.grades is not None and predictions.ratings is not None
    transitions = select_transitions(predictions, migration.grades)
    # A row is a group of individuals, and its cells are their outcomes, like a grade's events.
    sizes = count_individuals(transitions.origins, drop_site_clusters(transitions.targets))

    def suppress_rows(matrix: list[list[float | None]]) -> list[list[float | None]]:
        return [
            [None] * len(row) if 0 < size < min_size else row
            for row, size in zip(matrix, sizes, strict=True)
        ]

    # The names on a master scale come from the configuration, not from the rows.
    has_scale = bool(predictions.ratings.master_scale)
    names = [
        name if has_scale or name in predictions.grades.names else WITHHELD_NAME
        for name in migration.grades
    ]
    matrices = {
        "counts": suppress_rows(migration.counts),
        "z": suppress_rows(migration.z),
        "p": suppress_rows(migration.p),
    }
    return migration.model_copy(update={"grades": names, **matrices})


def _find_sparse_exposures(predictions: Predictions, min_size: int) -> set[str]:
    """Return the grades in which some, but under `min_size`, individuals have an exposure."""
    if predictions.exposures is None or not predictions.has_evaluation_rows:
        return set()
    assessed = select_assessed_rows(predictions)
    assert assessed.exposures is not None and assessed.grades is not None
    rows = make_row_indexer(assessed.exposures > 0)
    sizes = count_individuals(assessed.grades[rows], drop_site_clusters(assessed.targets[rows]))
    names = assessed.grades.names
    return {name for name, size in zip(names, sizes, strict=True) if 0 < size < min_size}


def _suppress_exposures(model: ModelResults, sparse_grades: set[str]) -> ModelResults:
    if not sparse_grades or model.grade_total is None:
        return model
    update = {"exposure": None}
    grades = [
        grade.model_copy(update=update) if grade.name in sparse_grades else grade
        for grade in model.grades
    ]
    # The total would disclose a withheld exposure by subtraction.
    total = model.grade_total.model_copy(update=update)
    return model.model_copy(update={"grades": grades, "grade_total": total})
