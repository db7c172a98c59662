"""Records of a parameter search."""

from typing import Literal

from reporter.records import Record


class SearchCandidate(Record):
    """One combination of parameter values, with its score over the validation folds."""

    parameters: dict[str, str]
    mean_score: float | None
    """None if a fit or its scoring failed."""
    standard_deviation: float | None
    resource_count: int | None = None
    """In successive halving, the resources of the last round that the candidate reached."""


class SearchSummary(Record):
    """The candidates of a parameter search, and the one that the final fit uses."""

    search_class: str | None = None
    """The class name of the user's search object; None for the `search` option."""
    metric: str
    """The value "auc" for the `search` option, else the name of the search object's scorer."""
    fold_count: int
    fold_method: Literal["time", "cluster", "random"] | None = None
    """Forward chaining, or shuffled clusters or rows; None if the search object chose its folds."""
    candidates: list[SearchCandidate]
    """In the order of evaluation."""
    chosen_index: int
    """The index in `candidates`."""
    edges: dict[str, Literal["lowest", "highest"]] = {}
    """The numeric parameters whose chosen value is at an end of the values that were tried."""
    fold_choices: list[dict[str, str]] = []
    """In nested cross-validation, the parameters that each outer fold's search chose."""
