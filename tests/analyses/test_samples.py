"""Development, test and out-of-time samples in one file."""

import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import reporter
from reporter.document.context import ReportContext
from reporter.document.findings import build_findings
from tests.support import (
    add_outcomes,
    capture_error,
    compute_results,
    draw_scores_frame,
    expit,
    extract_numbers,
    extract_page_one,
    find_findings,
    make_features_frame,
)

KEYS = {"scores": "score", "sample": "sample"}


def make_samples_frame(row_count=9000, seed=1):
    """Return four months of dev and test rows, followed by two months of oot rows."""
    frame = draw_scores_frame(row_count, seed)
    in_time = np.resize(["dev", "dev", "test"], row_count)
    return add_outcomes(frame.assign(sample=np.where(frame.month > "2025-04", "oot", in_time)))


def get_samples(results, index=0):
    return {sample.name: sample for sample in results.models[index].samples}


def test_auc_by_sample_matches_reference(shared):
    expected = json.loads((shared / "reference/rating_book.json").read_text())["auc"]["values"]
    file = shared / "reference/rating_book.csv"
    results = compute_results(file, target="default", scores=["pd", "grade"], sample="sample")
    for index, key in enumerate(("on_pd", "on_grade")):
        samples = get_samples(results, index)
        assert list(samples) == ["dev", "oot"]
        for name, sample in samples.items():
            assert sample.rows == expected[name][key]["row_count"]
            assert sample.auc.value == pytest.approx(expected[name][key]["auc"], rel=1e-12)
            assert sample.auc_variance == pytest.approx(expected[name][key]["variance"], rel=1e-9)
        assert results.models[index].auc == samples["oot"].auc


def test_sample_metrics_match_independent_computation():
    frame = make_samples_frame()
    report = reporter.compare(frame, target="y", **KEYS)
    samples = get_samples(report.results)
    edges = [-np.inf, *samples["dev"].distribution.edges, np.inf]
    reference = np.histogram(frame.score[frame["sample"] == "dev"], edges, density=False)[0]
    reference = reference / reference.sum()
    assert reference == pytest.approx(0.1, abs=0.002)
    page = extract_page_one(report)
    for name, rows in frame.groupby("sample"):
        sample, current = samples[name], np.histogram(rows.score, edges)[0] / len(rows)
        gini = 2 * roc_auc_score(rows.y, rows.score) - 1
        ks = ks_2samp(rows.score[rows.y == 1], rows.score[rows.y == 0]).statistic
        ratio = rows.y.sum() / rows.score.sum()
        assert sample.psi == pytest.approx(
            ((current - reference) * np.log(current / reference)).sum()
        )
        assert f"{name} {len(rows):,} {rows.y.mean():.1%} {gini:.3f} {ks:.3f} {ratio:.2f}" in page
    assert not report.results.findings


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Training", "TEST", "Out-of-Time"], ("Training", "Out-of-Time")),
        (["development", "validation", "test"], ("development", "test")),
        (["train set", "other", "Validation"], ("train set", "Validation")),
    ],
)
def test_sample_names_are_recognized(names, expected, scores_frame):
    frame = scores_frame.assign(sample=np.resize(names, len(scores_frame)))
    setup = compute_results(frame, scores="good", sample="sample").setup
    assert (setup.reference_sample, setup.evaluation_sample) == expected


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        (["A", "B"], {}, "reference sample: no name is recognised.*A.*B"),
        (["dev", "train", "oot"], {}, "both qualify"),
        (["dev", "oot"], {"evaluation_sample": "2026"}, "not a sample.*dev.*oot"),
        (["dev", "oot"], {"evaluation_sample": "dev", "reference_sample": "DEV"}, "both name"),
        (["dev"], {}, "only the sample"),
    ],
)
def test_unresolvable_samples_are_rejected(names, keys, message, scores_frame):
    frame = scores_frame.assign(sample=np.resize(names, len(scores_frame)))
    with pytest.raises(reporter.ReporterError, match=f"(?s){message}"):
        compute_results(frame, scores="good", sample="sample", **keys)


def test_other_sample_changes_only_its_row():
    frame = make_samples_frame().assign(rival=lambda rows: rows.score.round(1))
    keys = {"scores": ["score", "rival"], "sample": "sample", "period": "month"}
    expected = compute_results(frame[frame["sample"] != "test"], segments="channel", **keys)
    is_test = frame["sample"] == "test"
    frame.loc[is_test, "score"] = 1 - frame.score
    frame.loc[frame.index[is_test][:30], "sample"] = None
    results = compute_results(frame, segments="channel", **keys)
    models = [
        model.model_copy(update={"samples": []})
        for model in (results.models[0], expected.models[0])
    ]
    assert models[0] == models[1]
    assert results.comparisons == expected.comparisons
    assert {(c.scope, c.subject) for c in find_findings(results, "reversed_score")} == {
        ("sample", "test")
    }
    data = results.data
    assert [(entry.reason, entry.rows) for entry in data.set_aside] == [("sample", 30)]
    assert (data.rows_training, data.rows_other_samples, data.rows_evaluated) == (4000, 1970, 3000)


def test_threshold_is_tuned_on_reference_sample():
    frame = make_samples_frame()
    expected = compute_results(frame[frame["sample"] == "dev"], scores="score").models[0]
    point = compute_results(frame, **KEYS).models[0].recommended
    assert (point.tuned_on, point.threshold) == ("training", expected.recommended.threshold)


def test_test_file_gives_the_same_samples():
    frame = make_samples_frame().query("sample != 'test'")
    frame[frame["sample"] == "oot"].to_parquet("oot.parquet")
    from_files = compute_results(
        frame[frame["sample"] == "dev"], scores="score", test="oot.parquet"
    )
    assert list(get_samples(from_files)) == ["train", "test"]
    expected = compute_results(frame, **KEYS).models[0].samples
    assert list(map(extract_numbers, from_files.models[0].samples)) == list(
        map(extract_numbers, expected)
    )


@pytest.mark.parametrize("keys", [{}, {"period": "month"}])
def test_degraded_evaluation_sample_is_reported_once(keys):
    frame = make_samples_frame(18_000)
    noise = np.random.default_rng(0).normal(1.5, 2, len(frame))
    frame["score"] = frame.score.where(frame["sample"] != "oot", expit(frame.logit + noise))
    results = compute_results(frame, drifts="logit", **KEYS, **keys)
    findings = build_findings(ReportContext(results))
    for code in ("psi", "gini_drop"):
        (finding,) = (finding for finding in findings if finding.code == code)
        assert [(c.status, c.scope, c.subject) for c in finding.checks] == [
            ("red", "sample", "oot")
        ]
    assert not find_findings(results, "calibration", "sample")
    assert results.monitoring.drift[0].reference_name == "dev"
    assert not find_findings(results, "lost_check")


def test_user_limit_applies_to_reference_sample():
    frame = make_samples_frame()
    noise = np.random.default_rng(0).normal(0, 3, len(frame))
    frame["score"] = frame.logit + noise * (frame["sample"] == "dev")
    results = compute_results(frame, limits={"auc": {"red": 0.7}}, **KEYS)
    assert [(c.scope, c.subject) for c in find_findings(results, "auc")] == [("sample", "dev")]


def test_trained_model_is_scored_out_of_fold_on_reference_sample():
    frame = make_features_frame(900).assign(sample=np.resize(["dev", "dev", "oot"], 900))
    results = compute_results(frame, models="forest:n_estimators=30", sample="sample")
    assert results.models[0].fit.training_performance.value > 0.99
    assert get_samples(results)["dev"].auc.value < 0.9
    assert not find_findings(results, "gini_drop") + find_findings(results, "psi")
    assert [feature.name for feature in results.features.columns] == ["strong", "mild", "noise"]


def test_shared_ids_are_leakage_for_trained_models_only():
    frame = make_features_frame(400, classes=3)
    frame = frame.assign(sample=np.resize(["dev", "oot"], 400), id=frame.index // 2)
    results = compute_results(frame, models="logistic", sample="sample", id="id")
    assert [(c.reason, c.value) for c in find_findings(results, "leakage")] == [("clusters", 200)]
    frame["y"] = frame.y == "c02"
    assert not find_findings(
        compute_results(frame, scores="strong", sample="sample", id="id"), "leakage"
    )


def test_counts_equal_repeated_rows():
    frame = make_samples_frame(1500).assign(n=np.resize([1, 2, 3, 5], 1500))
    counted = get_samples(compute_results(frame, count="n", **KEYS))
    for name, expected in get_samples(
        compute_results(frame.loc[frame.index.repeat(frame.n)], **KEYS)
    ).items():
        actual = counted[name]
        assert (actual.cases, actual.psi, actual.ks.value, actual.gini.low) == pytest.approx(
            (expected.rows, expected.psi, expected.ks.value, expected.gini.low)
        )


def test_small_sample_is_withheld():
    frame = make_samples_frame(1500)
    frame.loc[:3, ["sample", "y"]] = pd.DataFrame({"sample": "staff", "y": [0, 1, 0, 1]})
    sample = get_samples(compute_results(frame, **KEYS))["staff"]
    assert {sample.auc.value, sample.gini.value, sample.ks.value, sample.event_rate.value} == {None}
    assert (sample.psi, sample.distribution) == (None, None)


def test_baseline_with_samples_loses_no_check():
    baseline = reporter.compare(make_samples_frame(), target="y", date="2026-01-05", **KEYS)
    directory = baseline.save("baseline", format="html")
    results = compute_results(make_samples_frame(seed=2), baseline=directory, **KEYS)
    assert results.status == "green"


def test_reference_sample_with_one_class_is_rejected():
    frame = make_samples_frame(900)
    frame.loc[frame["sample"] == "dev", "y"] = 0
    assert re.search(r"only .0. in the usable rows of sample .dev", capture_error(frame, **KEYS))


def test_aggregated_samples_match_rounded_rows_and_state_the_rounding():
    frame = make_samples_frame(1500)
    with closing(sqlite3.connect("scores.db")) as connection:
        frame.to_sql("scores", connection, index=False)
    keys = {"target": "y", "table": "scores", "aggregate": True, "round_scores": 2}
    report = reporter.compare("scores.db", **keys, **KEYS)
    expected = compute_results(frame.round({"score": 2}), **KEYS)
    assert report.results.data.rows_other_samples == expected.data.rows_other_samples
    for name, sample in get_samples(report.results).items():
        assert extract_numbers(sample) == pytest.approx(
            extract_numbers(get_samples(expected)[name])
        )
    for text in (extract_page_one(report), report.to_text()):
        assert "Scores were rounded to 2 decimals" in text


def test_interleaved_samples_keep_their_rows_and_order(tmp_path):
    frame = make_samples_frame(600).sample(frac=1, random_state=0)
    frame["loan"] = [f"L{index}" for index in frame.index]
    frame.loc[frame.index[::50], "score"] = np.nan
    options = {"target": "y", "id": "loan", "save_predictions": True, "format": "html", **KEYS}
    report, expected = reporter.compare(frame, **options), frame.dropna(subset="score")
    predictions = report.get_predictions("all")
    assert predictions.index.tolist() == expected.index.tolist()
    assert predictions.loan.tolist() == expected.loan.tolist()
    assert predictions.score.tolist() == expected.score.tolist()
    saved = pd.read_csv(report.save(tmp_path / "report") / "predictions.csv")
    assert saved.loan.tolist() == expected.loan[expected["sample"] == "oot"].tolist()
    for name, rows in expected.groupby("sample"):
        auc = get_samples(report.results)[name].auc.value
        assert auc == pytest.approx(roc_auc_score(rows.y, rows.score))
