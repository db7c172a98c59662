"""Simulate the error rates of the report status and the recommendation on synthetic data.

Usage: python -m benchmarks.scenarios [REPEATS]

The exit status is 1 if a rate misses its target.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.markdown import print_table
from benchmarks.synthetic import (
    CHARACTERISTIC_LOADINGS,
    SEGMENT_PROPORTIONS,
    Defect,
    add_validation_columns,
    compute_master_scale,
    draw_model_pair_frame,
    draw_monitoring_frame,
    draw_multiclass_frame,
)
from reporter import compare
from reporter.results import Results

MAX_RED_RATE = 0.05
MAX_FINDING_RATE = 0.12
MIN_DETECTION_RATE = 0.95
MAX_WRONG_ADVICE_RATE = 0.02
STABLE_SIZES = (300, 1_000, 10_000, 100_000)
RIVAL_SIZES = (500, 1_000, 5_000, 30_000)
MONITORING_CONFIG = {
    "scores": "score",
    "period": "period",
    "segments": list(SEGMENT_PROPORTIONS),
    "grade": "grade",
}
VALIDATION_CONFIG = MONITORING_CONFIG | {
    "segments": [*SEGMENT_PROPORTIONS, "age"],
    "master_scale": compute_master_scale(),
    "previous_grade": "previous_grade",
    "exposure": "exposure",
    "characteristics": list(CHARACTERISTIC_LOADINGS),
    "fairness": True,
    "cutoff": 0.25,
    "review_cutoff": 0.15,
    "threshold": "max-flag-rate=0.2",
}
MULTICLASS_CONFIG = {"class_scores": "model=p_0,p_1,p_2,p_3", "period": "period"}


@dataclass(frozen=True)
class Failure:
    """A monitoring dataset with an injected `defect`."""

    defect: Defect
    rows_per_period: int
    is_multiclass: bool = False
    has_baseline: bool = False
    """Whether the last period is evaluated separately, with the earlier ones as its baseline."""
    has_every_analysis: bool = False


FAILURES = {
    "Latest period: odds double": Failure(Defect("period == 12", odds_factor=2), 1_000),
    "Latest period: odds halve": Failure(Defect("period == 12", odds_factor=0.5), 2_000),
    "Latest period: Gini falls by 30%": Failure(Defect("period == 12", signal=0.72), 2_000),
    "Latest period: scores shift by 0.6 SD": Failure(
        Defect("period == 12", logit_shift=0.78), 1_000
    ),
    "Latest file, with a baseline: odds double": Failure(
        Defect("period == 12", odds_factor=2), 1_000, has_baseline=True
    ),
    "Latest file, with a baseline: Gini falls by 30%": Failure(
        Defect("period == 12", signal=0.72), 2_000, has_baseline=True
    ),
    "Last six periods: Gini falls by 30%": Failure(Defect("period > 6", signal=0.72), 600),
    "One segment (15%): odds double": Failure(Defect("channel == 2", odds_factor=2), 1_000),
    "One segment: Gini falls by half": Failure(Defect("channel == 2", signal=0.5), 1_000),
    "One segment: scores shift by 0.6 SD": Failure(
        Defect("channel == 2 and period == 12", logit_shift=0.78), 3_000
    ),
    "One grade: odds double": Failure(Defect("grade == 2", odds_factor=2), 1_000),
    "One grade: ranks with the one two below": Failure(
        Defect("grade == 4", odds_factor=0.3), 1_000
    ),
    "One grade: its cases move up in the latest period": Failure(
        Defect("grade == 3 and period == 12", logit_shift=1), 1_000
    ),
    "One class (of four): odds treble": Failure(Defect("period > 0", odds_factor=3), 300, True),
    "One class: its score is unrelated": Failure(Defect("period > 0", signal=0), 300, True),
    "One class: odds treble in the latest period": Failure(
        Defect("period == 12", odds_factor=3), 1_000, True
    ),
    "One class: its share grows in the latest period": Failure(
        Defect("period == 12", logit_shift=1.5), 1_000, True
    ),
}


@dataclass(frozen=True)
class Rivalry:
    """Two models, of which `a` is better in the population on the criterion that `config` sets."""

    config: dict[str, object]
    first: tuple[float, float] = (1.3, 1)
    second: tuple[float, float] = (1.2, 1)
    models: dict[str, object] = field(default_factory=lambda: {"scores": ["a", "b"]})


_CROSSING = {"first": (1.0, 1.5), "second": (1.2, 0.8)}
RIVALRIES = {
    "AUC, 0.02 apart": Rivalry({}),
    "Cost, slightly apart": Rivalry({"cost_fp": 1, "cost_fn": 9}),
    "Cost, with the lower AUC": Rivalry({"cost_fp": 1, "cost_fn": 2}, **_CROSSING),
    "max-fpr, slightly apart": Rivalry({"threshold": "max-fpr=0.1"}),
    "max-fpr, with the lower AUC": Rivalry({"threshold": "max-fpr=0.02"}, **_CROSSING),
    "min-recall, slightly apart": Rivalry({"threshold": "min-recall=0.9"}),
    "min-precision, slightly apart": Rivalry({"threshold": "min-precision=0.4"}),
    "Equal volume, slightly apart": Rivalry({"champion": "a", "cutoff": "a=1.5"}),
    "Equal volume, with the lower AUC": Rivalry({"champion": "a", "cutoff": "a=2.2"}, **_CROSSING),
    "Labels, slightly apart": Rivalry({}, (1.4, 1), models={"predicted": ["a_label", "b_label"]}),
}


def evaluate_frame(frame: pd.DataFrame, **config: object) -> Results:
    """Return the results of `compare` on `frame`, whose outcome column is `y`."""
    return compare(frame, target="y", format="html", **config).results


def run_trials(
    run_trial: Callable[[np.random.Generator], Results], seed: int, repeat_count: int
) -> Iterator[Results]:
    """Call `run_trial` `repeat_count` times, each with an independently seeded generator."""
    return (run_trial(np.random.default_rng([seed, repeat])) for repeat in range(repeat_count))


def measure_status_rates(failure: Failure, repeat_count: int) -> tuple[float, float]:
    """Return the proportions of reports with red status, and with any status but green."""

    def run_trial(rng: np.random.Generator) -> Results:
        if failure.is_multiclass:
            return evaluate_frame(
                draw_multiclass_frame(rng, failure.rows_per_period, failure.defect),
                **MULTICLASS_CONFIG,
            )
        frame = draw_monitoring_frame(rng, failure.rows_per_period, failure.defect)
        if failure.has_every_analysis:
            return evaluate_frame(add_validation_columns(rng, frame), **VALIDATION_CONFIG)
        if not failure.has_baseline:
            return evaluate_frame(frame, **MONITORING_CONFIG)
        with tempfile.TemporaryDirectory() as directory:
            baseline = Path(directory, "results.json")
            baseline.write_bytes(
                evaluate_frame(frame.query("period < 12"), **MONITORING_CONFIG).to_json()
            )
            return evaluate_frame(
                frame.query("period == 12"), baseline=baseline, **MONITORING_CONFIG
            )

    statuses = [
        results.status for results in run_trials(run_trial, failure.rows_per_period, repeat_count)
    ]
    return statuses.count("red") / repeat_count, 1 - statuses.count("green") / repeat_count


def measure_advice_rates(
    rivalry: Rivalry, row_count: int, repeat_count: int
) -> tuple[float, float]:
    """Return the proportions of reports that recommend the worse model, and the better one."""

    def run_trial(rng: np.random.Generator) -> Results:
        frame = draw_model_pair_frame(rng, row_count, rivalry.first, rivalry.second)
        return evaluate_frame(frame, **rivalry.models, **rivalry.config)

    names = [
        results.recommendation.model or "-"
        for results in run_trials(run_trial, row_count, repeat_count)
    ]
    initials = [name[0] for name in names]
    return initials.count("b") / repeat_count, initials.count("a") / repeat_count


def format_percent(rate: float) -> str:
    """Format a proportion as a percentage with one decimal and no percent sign."""
    return f"{100 * rate:.1f}"


def main(repeat_count: int) -> int:
    """Print the three tables of rates, and return the exit status."""
    stable_cases = {f"{size:,} rows a month": Failure(Defect(), size) for size in STABLE_SIZES}
    stable_cases |= {
        f"{size:,} rows a month, with every analysis": Failure(
            Defect(), size, has_every_analysis=True
        )
        for size in STABLE_SIZES
    }
    stable_cases |= {
        "300 rows a month, with a baseline": Failure(Defect(), 300, has_baseline=True),
        "3,000 rows a month, with a baseline": Failure(Defect(), 3_000, has_baseline=True),
        "300 rows a month, four classes": Failure(Defect(), 300, is_multiclass=True),
    }
    with ProcessPoolExecutor() as pool:
        # Large samples get fewer repeats: they are slow, and their sampling error is small.
        stable_futures = {
            name: pool.submit(
                measure_status_rates,
                case,
                repeat_count // (10 if case.rows_per_period >= 10_000 else 1),
            )
            for name, case in stable_cases.items()
        }
        failure_futures = {
            name: pool.submit(measure_status_rates, failure, repeat_count // 5)
            for name, failure in FAILURES.items()
        }
        advice_futures = {
            name: [
                pool.submit(measure_advice_rates, rivalry, size, repeat_count)
                for size in RIVAL_SIZES
            ]
            for name, rivalry in RIVALRIES.items()
        }
    stable_rates = {name: future.result() for name, future in stable_futures.items()}
    failure_rates = {name: future.result() for name, future in failure_futures.items()}
    advice_rates = {
        name: [future.result() for future in futures] for name, futures in advice_futures.items()
    }
    print_table(
        ["Stable and calibrated", "Red, %", "Any finding, %"],
        [[name, *map(format_percent, rates)] for name, rates in stable_rates.items()],
    )
    print_table(
        ["Planted failure", "Rows a month", "Red, %", "Not green, %"],
        [
            [name, f"{FAILURES[name].rows_per_period:,}", *map(format_percent, rates)]
            for name, rates in failure_rates.items()
        ],
    )
    print_table(
        ["Worse model recommended (better one), %", *(f"{size:,} rows" for size in RIVAL_SIZES)],
        [
            [name, *("{} ({})".format(*map(format_percent, rates)) for rates in row)]
            for name, row in advice_rates.items()
        ],
    )
    meets_targets = (
        all(
            red_rate < MAX_RED_RATE and finding_rate < MAX_FINDING_RATE
            for red_rate, finding_rate in stable_rates.values()
        )
        and all(finding_rate >= MIN_DETECTION_RATE for _, finding_rate in failure_rates.values())
        and all(
            worse_rate < MAX_WRONG_ADVICE_RATE
            for row in advice_rates.values()
            for worse_rate, _ in row
        )
    )
    return int(not meets_targets)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 500))
