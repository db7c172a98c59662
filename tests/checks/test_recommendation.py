"""The recommendation follows the user's criterion, and every output prints it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import reporter
from benchmarks.synthetic import draw_model_pair_frame
from reporter.results import Results
from tests.support import (
    ROOT,
    add_outcomes,
    compute_results,
    draw_scores_frame,
    expit,
    extract_page_one,
)

SCORE_OPTIONS = {"scores": ["a", "b"]}


@pytest.fixture
def crossing_frame():
    """`a` has the lower AUC, but is better among the highest scores."""
    return draw_model_pair_frame(np.random.default_rng(31), 12_000, (1.0, 1.7), (1.2, 0.7))


@pytest.fixture
def challenger_frame():
    """`old` and `new` are both calibrated, and `new` has an additional predictor."""
    frame, extra = draw_scores_frame(18_000, 32), np.random.default_rng(33).normal(0, 0.8, 18_000)
    frame = frame.assign(new=expit(frame.logit + extra), old=expit(frame.logit / np.hypot(1, 0.47)))
    return add_outcomes(frame, frame.new)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("select", "b", "auc", False)),
        ({"threshold": "f1", "champion": "a", "cutoff": "a=2.3"}, ("replace", "b", "auc", False)),
        ({"threshold": "max-fpr=0.01"}, ("select", "a", "rule", True)),
        ({"threshold": "min-precision=0.7"}, ("select", "a", "rule", True)),
        ({"threshold": "min-recall=0.9"}, ("select", "b", "rule", False)),
        ({"cost_fp": 2, "cost_fn": 3}, ("select", "a", "cost", True)),
        ({"cost_fp": 1, "cost_fn": 30}, ("select", "b", "cost", False)),
        ({"champion": "a", "cutoff": "a=2.3"}, ("keep", "a", "equal_volume", True)),
        ({"champion": "b", "cutoff": "b=2"}, ("replace", "a", "equal_volume", True)),
    ],
)
def test_criterion_follows_settings(crossing_frame, options, expected):
    report = reporter.compare(crossing_frame, target="y", format="html", **SCORE_OPTIONS, **options)
    recommendation = report.results.recommendation
    assert (
        recommendation.action,
        recommendation.model,
        recommendation.criterion,
        recommendation.auc_disagrees,
    ) == expected
    assert ("b has the higher AUC" in extract_page_one(report)) == recommendation.auc_disagrees


def test_equal_volume_counts_top_scores(crossing_frame):
    (test,) = (
        compute_results(crossing_frame, champion="a", cutoff="a=2.3", **SCORE_OPTIONS)
        .comparisons[0]
        .criterion_tests
    )
    flagged = crossing_frame[crossing_frame.a >= 2.3]
    assert (test.value_a, test.value_b) == pytest.approx(
        (flagged.y.sum(), crossing_frame.nlargest(len(flagged), "b").y.sum())
    )


def test_tested_cost_is_cross_fitted_cost(crossing_frame):
    results = compute_results(crossing_frame, cost_fp=1, cost_fn=8, **SCORE_OPTIONS)
    (test,) = results.comparisons[0].criterion_tests
    assert [test.value_a, test.value_b] == pytest.approx(
        [model.recommended.cross_fitted.cost for model in results.models]
    )
    assert results.data.no_flag_cost == 8 * crossing_frame.y.sum()


def test_no_cost_saving_blocker(crossing_frame):
    frame = crossing_frame.assign(
        a=(crossing_frame.a > 0).astype(int), b=(crossing_frame.b > -1).astype(int)
    )
    recommendation = compute_results(
        frame, predicted=["a", "b"], cost_fp=5, cost_fn=1
    ).recommendation
    assert (recommendation.action, recommendation.blockers) == ("undecided", ["no_cost_saving"])


@pytest.mark.parametrize("shapes", [((1.45, 1), (1.1, 1)), ((1.4, 0.6), (1.0, 1.3))])
def test_auc_fallback_requires_agreement(shapes):
    outcomes_by_seed = []
    for seed in range(12):
        frame = draw_model_pair_frame(np.random.default_rng(seed), 2000, *shapes)
        results = compute_results(frame, threshold="max-fpr=0.01", **SCORE_OPTIONS)
        (test,), recommendation = results.comparisons[0].criterion_tests, results.recommendation
        if test.verdict == "inconclusive" and results.comparisons[0].verdict == "better":
            outcomes_by_seed.append((test.leader == "a", recommendation.model == "a"))
    curves_cross = shapes[0][1] != shapes[1][1]
    assert outcomes_by_seed
    assert all(is_chosen == (agrees and not curves_cross) for agrees, is_chosen in outcomes_by_seed)


def test_binary_labels_use_dominance(challenger_frame):
    frame = challenger_frame.assign(
        sharp=(challenger_frame.new > 0.2).astype(int),
        strict=(challenger_frame.new > 0.5).astype(int),
        noisy=np.where(
            challenger_frame.index % 3 == 0, challenger_frame.index % 2, challenger_frame.new > 0.2
        ),
    )
    assert compute_results(frame, predicted=["noisy", "sharp"]).recommendation.model == "sharp"
    report = reporter.compare(frame, target="y", predicted=["strict", "sharp"], format="html")
    recommendation = report.results.recommendation
    assert (recommendation.action, recommendation.criterion, recommendation.outcome) == (
        "undecided",
        "dominance",
        "trade_off",
    )
    assert f"recall of sharp is {frame.sharp[frame.y == 1].mean():.1%}" in extract_page_one(report)


def test_multiclass_labels_use_balanced_accuracy():
    outcomes = np.repeat(["a", "b", "c"], [1800, 100, 100])
    frame = pd.DataFrame({"y": outcomes, "major": np.where(np.arange(2000) % 50, "a", outcomes)})
    frame["even"] = np.where(frame.index % 5, outcomes, "b")
    results = compute_results(frame, predicted=["major", "even"])
    (test,) = results.comparisons[0].criterion_tests
    assert test.value_b == pytest.approx(balanced_accuracy_score(frame.y, frame.even))
    assert results.recommendation.model == "even"


@pytest.mark.parametrize(
    ("query", "blocker"),
    [
        ("month == '2025-06'", "worse_in_latest_periods"),
        ("channel == 'agent'", "worse_within_segments"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"threshold": "max-fpr=0.2"}])
def test_deficit_in_subset_blocks_replacement(challenger_frame, query, blocker, options):
    options = options | {
        "scores": ["old", "new"],
        "kind": "rank",
        "champion": "old",
        "period": "month",
        "segments": "channel",
    }
    assert compute_results(challenger_frame, **options).recommendation.action == "replace"
    noise = np.random.default_rng(34).normal(0, 2, len(challenger_frame))
    # Exchanging scores within the subset preserves its distribution.
    rows = challenger_frame.query(query)
    ranks = (rows.logit + noise[rows.index]).rank().astype(int) - 1
    challenger_frame.loc[rows.index, "new"] = np.sort(rows.new)[ranks]
    challenger_frame["old"] = expit(challenger_frame.logit + 0.4 * noise)
    recommendation = compute_results(challenger_frame, **options).recommendation
    assert (recommendation.action, recommendation.candidate) == ("undecided", "new")
    assert blocker in recommendation.blockers


def test_only_exclusive_red_finding_blocks(challenger_frame):
    options = {"scores": ["old", "new"], "champion": "old"}
    recommendation = compute_results(
        challenger_frame.assign(new=challenger_frame.new / 3), **options
    ).recommendation
    assert (recommendation.model, recommendation.blockers, recommendation.red_codes) == (
        None,
        ["red_finding"],
        ["calibration"],
    )
    results = compute_results(
        challenger_frame.assign(new=challenger_frame.new / 3, old=challenger_frame.old / 3),
        **options,
    )
    assert (results.status, results.recommendation.model) == ("red", "new")


def test_leaking_challenger_is_skipped(challenger_frame):
    frame = challenger_frame.assign(leaky=challenger_frame.logit + 9 * challenger_frame.y)
    assert compute_results(frame, scores=["old", "leaky"]).recommendation.blockers == ["leakage"]
    assert (
        compute_results(frame, scores=["old", "leaky", "new"], champion="old").recommendation.model
        == "new"
    )


def test_single_model_has_no_recommendation(challenger_frame):
    assert compute_results(challenger_frame, scores="new").recommendation is None


def test_page_one_lists_user_cutoff_first(challenger_frame):
    report = reporter.compare(challenger_frame, target="y", scores="new", cutoff=0.4, format="html")
    page_one, flagged_count = extract_page_one(report), (challenger_frame.new >= 0.4).sum()
    change = (
        challenger_frame.new >= report.results.models[0].recommended.threshold
    ).sum() - flagged_count
    assert page_one.index("cut-off of 0.4") < page_one.index(f"would flag {change:,} more cases")


def test_terminal_and_portfolio_print_recommendation(challenger_frame, command):
    challenger_frame.assign(new=challenger_frame.new / 3).to_csv("scores.csv", index=False)
    for name in "ab":
        Path(f"{name}.toml").write_text(
            'data = "scores.csv"\ntarget = "y"\nscores = ["old", "new"]'
        )
    expected_text = "Do not adopt new until it is recalibrated"
    assert expected_text in " ".join(command("run a.toml --format html --out one").stdout.split())
    command("run a.toml b.toml --format html --out all")
    assert Path("all/index.html").read_text().count(expected_text) == 2


def test_schema_1_recommendation():
    results = Results.read(ROOT / "tests/stored/results-1.json")
    assert (results.recommendation.action, results.recommendation.model) == ("replace", "PD v4")


def test_segment_red_does_not_cover_overall_red(challenger_frame):
    frame = challenger_frame.assign(
        new=challenger_frame.new / 4,
        old=challenger_frame.old.mask(
            challenger_frame.channel == "agent", challenger_frame.old / 2
        ),
    )
    recommendation = compute_results(
        frame, scores=["old", "new"], champion="old", segments="channel"
    ).recommendation
    assert (recommendation.action, recommendation.blockers) == ("undecided", ["red_finding"])


def test_overtaken_challenger_is_blocked(challenger_frame):
    noise = np.random.default_rng(37).normal(size=len(challenger_frame))
    logits, is_latest = (
        np.log(challenger_frame.new / (1 - challenger_frame.new)),
        challenger_frame.month == "2025-06",
    )
    frame = challenger_frame.assign(
        fading=logits + 0.8 * noise * is_latest,
        steady=logits + 0.6 * noise[::-1] * ~is_latest,
        old=challenger_frame.logit + noise,
    )
    recommendation = compute_results(
        frame, scores=["old", "fading", "steady"], champion="old", period="month"
    ).recommendation
    assert (recommendation.action, recommendation.candidate, recommendation.overtaken_by) == (
        "undecided",
        "fading",
        "steady",
    )


def test_leakage_with_random_champion(challenger_frame):
    frame = challenger_frame.assign(
        leaky=challenger_frame.logit + 6 * challenger_frame.y, coin=challenger_frame.index % 97
    )
    assert compute_results(
        frame, scores=["coin", "leaky"], champion="coin"
    ).recommendation.blockers == ["leakage"]


def test_labels_exceeding_cap(challenger_frame):
    frame = challenger_frame.assign(lax=(challenger_frame.new > 0.05).astype(int))
    report = reporter.compare(
        frame, target="y", scores="old", predicted="lax", threshold="max-fpr=0.05", format="html"
    )
    assert "The labels of lax do not meet your cap" in extract_page_one(report)


@pytest.mark.parametrize("rule", ["youden", "min-recall=0.9"])
def test_cost_test_type_i_error_rate(rule):
    rng, verdicts = np.random.default_rng(8), []
    for _ in range(30):
        signals = rng.normal(size=(3, 5000))
        logits = -3.8 + 1.2 * signals[0] + 0.55 * signals[1:]
        frame = pd.DataFrame({"a": expit(logits[0]), "b": expit(logits[1])})
        frame["y"] = (rng.random(5000) < expit(logits[0] + 0.55 * signals[2])).astype(int)
        results = compute_results(frame, scores=["a", "b"], cost_fp=1, cost_fn=5, threshold=rule)
        verdicts.append(results.comparisons[0].criterion_tests[0].verdict)
    assert verdicts.count("better") <= 3
