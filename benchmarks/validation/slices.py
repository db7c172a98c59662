"""False positives, power and interval coverage of the search for weak slices."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from benchmarks.markdown import print_table
from reporter.analyses.slices import MIN_SLICE_CASES, bin_column, search_slices
from reporter.arrays import Categories
from reporter.predictions import Targets
from reporter.results.slices import SLICE_FINDING_LEVEL, WeakSlice

NULL_RUN_COUNT = 500
PLANTED_RUN_COUNT = 150
CLUSTER_SIZE = 5
ODDS_RATIO = 2.5


@dataclass(frozen=True)
class Scenario:
    """A population with four categorical and four numeric columns."""

    name: str
    row_count: int = 5000
    mean_logit: float = -2.5
    model_count: int = 1
    is_distorted: bool = False
    weighting: str | None = None
    cluster_size: int | None = None
    planted_columns: tuple[str, str] | None = None


NULL_SCENARIOS = (
    Scenario("Calibrated"),
    Scenario("Three models", model_count=3),
    Scenario("Rare events", row_count=20_000, mean_logit=-6.5),
    Scenario("Small slices", row_count=600),
    Scenario("Distorted score", row_count=30_000, is_distorted=True),
    Scenario("Random weights", weighting="random"),
    Scenario("Weights by outcome", row_count=20_000, mean_logit=-4, weighting="outcome"),
    Scenario("Clusters of 5", cluster_size=5),
    Scenario("Clusters of 100", cluster_size=100),
)
_PLANTED = Scenario("Categories", row_count=30_000, planted_columns=("c0", "c1"))
PLANTED_SCENARIOS = (
    _PLANTED,
    replace(_PLANTED, name="Quartile and category", planted_columns=("c2", "x0")),
    replace(_PLANTED, name="Quartiles", planted_columns=("x2", "x3")),
    replace(_PLANTED, name="Categories, weights", weighting="random"),
    replace(_PLANTED, name="Categories, clusters", cluster_size=CLUSTER_SIZE),
)


def simulate_search(scenario: Scenario, seed: int) -> tuple[list[WeakSlice], list[str], float]:
    """Return the slices found in one sample, the planted slice's values, and its true events."""
    rng = np.random.default_rng([seed, scenario.row_count])
    row_count, cluster_size = scenario.row_count, scenario.cluster_size or 1
    clusters = np.arange(row_count) // cluster_size
    numbers = rng.normal(size=(4, row_count))
    # This correlation leaves 3% of the rows in the top quartile of both columns.
    numbers[3] = -0.35 * numbers[2] + 0.937 * numbers[3]
    columns = {f"x{index}": values for index, values in enumerate(numbers)}
    for index, size in enumerate((5, 7, 8, 2)):
        # The first two columns are constant within a cluster.
        codes = rng.integers(size, size=row_count)[clusters if index < 2 else slice(None)]
        columns[f"c{index}"] = Categories(codes, tuple("ABCDEFGH"[:size]))
    logits = scenario.mean_logit + 0.8 * numbers[0] + 0.5 * numbers[1] + columns["c3"].codes * 0.5
    targets = Targets(np.zeros(row_count, np.int8))
    binned = {name: bin_column(columns[name], targets, MIN_SLICE_CASES) for name in sorted(columns)}

    is_planted = np.full(row_count, scenario.planted_columns is not None)
    for name in scenario.planted_columns or ():
        is_planted &= binned[name].codes == 3
    true_logits = logits + np.log(ODDS_RATIO) * is_planted
    if scenario.cluster_size:
        true_logits += rng.normal(0, 0.7, row_count)[clusters]
    probabilities = expit(true_logits)
    outcomes = (rng.random(row_count) < probabilities).astype(np.int8)
    weights, rows = None, np.arange(row_count)
    if scenario.weighting == "random":
        weights = rng.lognormal(0, 0.6, row_count)
    elif scenario.weighting == "outcome":
        weights = np.where(outcomes, 1.0, np.where(columns["c3"].codes, 5.0, 15.0))
        rows = np.flatnonzero(rng.random(row_count) * weights < 1)
    targets = Targets(outcomes, None, weights, clusters if scenario.cluster_size else None)
    if scenario.is_distorted:
        logits = np.exp(logits) + 5 * (logits > -2)
    scores = {
        f"m{index}": (logits + (index > 0) * rng.normal(0, 0.02, row_count))[rows]
        for index in range(scenario.model_count)
    }
    sample = {name: column[rows] for name, column in binned.items()}
    _, slices = search_slices(list(sample), sample.values(), scores, targets[rows], MIN_SLICE_CASES)
    planted = [f"{name}:{binned[name].names[3]}" for name in scenario.planted_columns or ()]
    true_events = (probabilities * (1 if weights is None else weights))[is_planted].sum()
    return [item for items in slices.values() for item in items], planted, float(true_events)


def _measure_false_positives(scenario: Scenario) -> tuple[float, float]:
    p_values = np.array(
        [
            min((item.p_adjusted for item in simulate_search(scenario, seed)[0]), default=1)
            for seed in range(NULL_RUN_COUNT)
        ]
    )
    return float(np.mean(p_values < 1)), float(np.mean(p_values < SLICE_FINDING_LEVEL))


def _measure_power(scenario: Scenario) -> tuple[float, float]:
    is_covered = []
    for seed in range(PLANTED_RUN_COUNT):
        slices, planted, true_events = simulate_search(scenario, seed)
        if slices and [f"{c.column}:{c.value}" for c in slices[0].conditions] == planted:
            ratio = slices[0].observed_over_expected
            is_covered.append(ratio.low <= true_events / slices[0].expected_events <= ratio.high)
    return len(is_covered) / PLANTED_RUN_COUNT, float(np.mean(is_covered))


def main() -> int:
    """Print the rates, and return 1 if one misses its target."""
    false_positives = {
        scenario.name: _measure_false_positives(scenario) for scenario in NULL_SCENARIOS
    }
    powers = {scenario.name: _measure_power(scenario) for scenario in PLANTED_SCENARIOS}
    for header, rates in (
        (["No defect", "Any slice", "Finding, at most"], false_positives),
        (["Planted on", "Ranked first", "Coverage"], powers),
    ):
        print_table(header, [[name, *(f"{r:.1%}" for r in pair)] for name, pair in rates.items()])
    is_valid = all(
        listed <= 0.06 and finding <= 0.01 for listed, finding in false_positives.values()
    )
    is_powerful = all(power >= 0.9 and coverage >= 0.93 for power, coverage in powers.values())
    return int(not (is_valid and is_powerful))


if __name__ == "__main__":
    raise SystemExit(main())
