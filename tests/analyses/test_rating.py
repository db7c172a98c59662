"""The rating system: reference values, master scale, migration, disclosure and the section."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import reporter
from reporter.document.blocks import Table
from reporter.document.sections import build_sections
from reporter.exceptions import ConfigError
from reporter.render.digest import Digest
from reporter.results.redaction import redact_omitted_sections
from reporter.stats.rating import (
    compute_concentration_p,
    compute_correlated_binomial_p,
    compute_excess_p,
)
from reporter.stats.significance import Proportion
from tests.support import ROOT, compute_results

SCALE = {"Zlow": 0.02, "Mid": 0.1, "Ahigh": 0.3}
POINTS_KEYS = {"reverse_scores": "points", "grade": "grade", "count": "n"}


def approximate_value(expected):
    return pytest.approx(expected, abs=1e-9)


def make_counts_frame(event_counts=(20, 100, 300), case_count=1000):
    rows = [
        (grade, 700 - 50 * rank, outcome, events if outcome else case_count - events)
        for rank, (grade, events) in enumerate(zip(SCALE, event_counts, strict=True))
        for outcome in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["grade", "points", "y", "n"])


def get_rating_table(results, title_prefix):
    section = next(section for section in build_sections(results) if section.key == "rating")
    tables = [block for block in section.flatten_blocks() if isinstance(block, Table)]
    return next(table for table in tables if table.title.startswith(title_prefix))


def list_findings(results, code):
    return [(check.scope, check.subject) for check in results.findings if check.code == code]


@pytest.fixture(scope="module")
def reference(shared):
    content = json.loads((shared / "reference/rating_book.json").read_text())
    return {key: entry.get("values") for key, entry in content.items()}


@pytest.fixture(scope="module", params=["dev", "oot", "all"])
def sample_results(request, shared):
    keys = {"dev": {"where": "sample=dev"}, "oot": {"sample": "sample"}, "all": {}}[request.param]
    return request.param, compute_results(
        shared / "reference/rating_book.csv",
        target="default",
        scores="pd",
        grade="grade",
        previous_grade="previous_grade",
        exposure="exposure",
        segments="product",
        **keys,
    )


def test_backtest_matches_reference(sample_results, reference):
    sample, results = sample_results
    model = results.models[0]
    expected_rows = reference["backtest"][sample].values()
    for grade, expected in zip([*model.grades, model.grade_total], expected_rows, strict=True):
        assert (grade.cases, grade.events) == (expected["row_count"], expected["default_count"])
        assert grade.mean_probability == approximate_value(expected["mean_pd"])
        assert grade.jeffreys_p == approximate_value(expected["jeffreys_p"])
        assert grade.correlated_binomial_p == approximate_value(expected["vasicek_binomial_p"])
        independent_p = compute_correlated_binomial_p(
            grade.events, grade.cases, grade.mean_probability, 0
        )
        assert independent_p == approximate_value(expected["binomial_p"])


def test_order_and_homogeneity_match_reference(sample_results, reference):
    sample, results = sample_results
    expected = reference["grade_tests"][sample]
    order_p_values = [grade.order_z_test_p for grade in results.models[0].grades[1:]]
    assert order_p_values == approximate_value(list(expected["heterogeneity_p"].values()))
    actual = {f"{x.grade}, {x.segment}": x.z_test_p for x in results.rating.homogeneity}
    assert actual == approximate_value(
        {key: value for key, value in expected["homogeneity_p"].items() if value is not None}
    )
    # Cards default more often in the out-of-time sample only.
    findings = list_findings(results, "grade_homogeneity")
    if sample != "all":
        assert findings == ([("segment", "card")] if sample == "oot" else [])


def test_auc_and_concentration_match_reference(sample_results, reference):
    sample, results = sample_results
    rating, auc = results.rating, reference["auc"][sample]["on_grade"]
    assert (rating.auc.value, rating.auc_variance) == approximate_value(
        (auc["auc"], auc["variance"])
    )
    concentration = reference["concentration"]
    by_count, by_exposure = (concentration[sample][key] for key in ("by_count", "by_exposure"))
    assert rating.coefficient_of_variation == approximate_value(by_count["cv"])
    assert rating.herfindahl == approximate_value(by_count["ecb_herfindahl"])
    assert rating.herfindahl_by_exposure == approximate_value(by_exposure["ecb_herfindahl"])
    model = results.models[0]
    proportions = [grade.exposure / model.grade_total.exposure for grade in model.grades]
    assert proportions == approximate_value(by_exposure["shares"])
    if sample == "oot":
        test = reference["auc_current_vs_initial"]["on_grade"]
        assert (rating.auc_statistic, rating.auc_p) == approximate_value(
            (test["statistic"], test["p_value"])
        )
        assert rating.concentration_p == approximate_value(concentration["p_value_oot_vs_dev"])
        one_grade_p = compute_concentration_p(
            math.sqrt(6), rating.initial.coefficient_of_variation, 7
        )
        assert one_grade_p == approximate_value(concentration["p_value_if_all_rows_had_one_grade"])


def test_migration_matches_reference(sample_results, reference):
    sample, results = sample_results
    migration, expected = results.rating.migration, reference["migration"][sample]
    assert migration.counts == expected["counts"]
    assert migration.mwb_upper == approximate_value(expected["mwb_upper"])
    assert migration.mwb_lower == approximate_value(expected["mwb_lower"])
    assert migration.z == [approximate_value(row) for row in expected["z"]]
    assert migration.p == [approximate_value(row) for row in expected["p_value"]]


def test_critical_values_match_basel_paper(reference):
    for row in reference["wp14_critical_values"]:
        below, at_critical, at_printed = (
            compute_correlated_binomial_p(count, row["row_count"], row["pd"], row["rho"])
            for count in (row["computed"] - 1, row["computed"], row["printed"])
        )
        assert at_critical <= 0.01 < below
        assert at_printed == approximate_value(row["tail_at_printed"])


@pytest.mark.parametrize("correlation", [0.01, 0.04, 0.5, 0.95])
@pytest.mark.parametrize("event_rate", [0.004, 0.013, 0.03])
def test_correlated_binomial_reaches_asymptotic_limit(correlation, event_rate):
    factor = math.sqrt(1 - correlation) * stats.norm.ppf(event_rate) - stats.norm.ppf(0.01)
    actual = compute_correlated_binomial_p(event_rate * 1e10, 1e10, 0.01, correlation)
    assert actual == pytest.approx(stats.norm.sf(factor / math.sqrt(correlation)), abs=1e-6)


@pytest.mark.parametrize("counts", [(7, 40, 3, 90), (0, 50, 4, 60), (30, 200, 90_000, 10**6)])
def test_few_events_use_fisher_test(counts):
    events, size, other_events, other_size = counts
    table = [[events, size - events], [other_events, other_size - other_events]]
    actual = compute_excess_p(Proportion(events, size), Proportion(other_events, other_size))
    assert actual == pytest.approx(stats.fisher_exact(table, alternative="greater").pvalue)


def test_master_scale_calibrates_points_score():
    results = compute_results(make_counts_frame((60, 200, 400)), master_scale=SCALE, **POINTS_KEYS)
    grades = results.models[0].grades
    assert [grade.name for grade in grades] == list(SCALE)
    assert grades[0].jeffreys_p == pytest.approx(stats.beta.cdf(0.02, 60.5, 940.5))
    assert {("overall", None), ("grade", "Zlow")} < set(list_findings(results, "calibration"))
    assert results.provenance.command is None


def test_master_scale_overrides_score_order():
    scale = {"Mid": 0.02, "Zlow": 0.1, "Ahigh": 0.3}
    results = compute_results(make_counts_frame(), master_scale=scale, **POINTS_KEYS)
    assert list_findings(results, "grade_order") == [("grade", "Zlow")]


def test_constant_score_does_not_order_grades():
    frame = make_counts_frame().assign(points=0.1, n=[977, 3, 801, 110, 70, 33])
    results = compute_results(frame, **POINTS_KEYS)
    assert all(grade.order_p is None for grade in results.models[0].grades)
    assert results.rating.auc.reason == "no_grade_order"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"master_scale": {"Zlow": 0.02, "Mid": 0.1}}, "Ahigh.*does not list"),
        ({"master_scale": SCALE | {"Mid": 0.02}}, "must increase"),
        ({"master_scale": SCALE | {"Ahigh": 30}}, "at most 1"),
        ({"master_scale": SCALE | {"mid": 0.5}}, "one grade twice"),
        ({"master_scale": SCALE, "previous_grade": "y"}, "does not list"),
        ({"master_scale": SCALE, "grade": None}, "requires"),
        ({"asset_correlation": 0.1, "grade": None}, "no effect"),
    ],
)
def test_invalid_options_are_rejected(keys, message):
    with pytest.raises(ConfigError, match=message):
        compute_results(make_counts_frame(), **POINTS_KEYS | keys)


def test_status_that_differs_from_p_value_is_explained():
    frame = make_counts_frame((500, 11_000, 30_000), case_count=100_000)
    results = compute_results(frame, master_scale=SCALE, sections="calibration", **POINTS_KEYS)
    overestimated, within_limits, calibrated, _ = (
        row[-1] for row in get_rating_table(results, "Back-test").rows
    )
    assert overestimated.status == "red"
    assert "too high" in overestimated.footnote
    assert within_limits.status == "green"
    assert "despite a small p" in within_limits.footnote
    assert calibrated.footnote is None


def test_counts_equal_expanded_rows():
    frame = make_counts_frame().assign(before=np.roll(np.repeat(list(SCALE), 2), 1), amount=7.0)
    keys = POINTS_KEYS | {"previous_grade": "before", "exposure": "amount", "master_scale": SCALE}
    counted = compute_results(frame, **keys)
    expanded = compute_results(frame.loc[frame.index.repeat(frame.n)], **keys | {"count": None})
    assert counted.rating.migration == expanded.rating.migration
    assert counted.rating.auc_variance == pytest.approx(expanded.rating.auc_variance)
    assert [grade.exposure for grade in counted.models[0].grades] == [7000] * 3


def test_challenger_is_tested_on_its_own_bands():
    frame = make_counts_frame().assign(new=lambda rows: rows.grade.map(SCALE))
    results = compute_results(frame, scores="new", champion="points", **POINTS_KEYS)
    challenger = results.model("new")
    assert not challenger.grades
    assert results.model("points").grades
    assert all(0.3 < band.correlated_binomial_p < 0.6 for band in challenger.bands)
    assert not list_findings(results, "lost_check")


def test_migration_is_derived_from_ids_and_periods():
    histories = [("AAB", 0), ("AB-", 1), ("B--", 0), ("-BA", 0), ("A-A", 0)]
    rows = [
        (f"{history}{copy}", f"2026-0{month}", grade, 0.1 + (grade == "B") / 5, outcome)
        for history, outcome in histories
        for copy in range(6)
        for month, grade in enumerate(history, 1)
        if grade != "-"
    ]
    frame = pd.DataFrame(rows, columns=["id", "month", "grade", "score", "y"])
    keys = {"scores": "score", "grade": "grade", "id": "id", "period": "month"}
    results = compute_results(frame.sample(frac=1, random_state=0), **keys)
    assert results.rating.migration.counts == [[6, 12, 0, 6], [6, 0, 6, 6]]
    assert get_rating_table(results, "Migration matrix").header[-2:] == ["Default", "Exit"]
    ambiguous = compute_results(pd.concat([frame, frame[:1]]), **keys)
    assert ambiguous.rating.migration is None
    assert "id_repeats_in_period" in [omission.reason for omission in ambiguous.not_assessed]


def test_baseline_chain_keeps_initial_auc(tmp_path):
    baseline, ratings = None, []
    for month, event_counts in enumerate([(20, 100, 300), (50, 100, 250), (80, 100, 200)], 1):
        report = reporter.compare(
            make_counts_frame(event_counts),
            target="y",
            date=f"2026-0{month}-01",
            baseline=baseline,
            format="html",
            **POINTS_KEYS,
        )
        ratings.append(report.results.rating)
        baseline = tmp_path / f"{month}.json"
        baseline.write_bytes(report.results.to_json())
    assert ratings[2].initial.auc == ratings[0].auc.value
    assert ratings[2].auc_p < 0.001


def test_small_cells_and_omitted_names_are_withheld():
    frame = make_counts_frame().assign(before=lambda rows: rows.grade, amount=np.nan)
    frame.loc[6] = ["CanaryGrade", 500, 1, 1, "Mid", np.nan]
    frame.loc[7] = ["Mid", 650, 0, 1, "Zlow", 987654.0]
    keys = POINTS_KEYS | {"previous_grade": "before", "exposure": "amount"}
    results = compute_results(frame, sections="gains", **keys)
    assert b"Canary" not in results.to_json()
    assert b"987654" not in results.to_json()
    assert results.rating.migration.counts[0][:2] == [1000, 1]
    frame.loc[frame.grade == "Zlow", "before"] = "Mid"
    migration = compute_results(frame, **keys).rating.migration
    assert set(migration.counts[0]) == set(migration.z[0]) == {None}
    assert None not in migration.counts[1]
    assert b"Zlow" not in redact_omitted_sections(results).to_json()


@pytest.mark.parametrize(
    ("event_counts", "reason", "page_one_count"),
    [((40, 24), "inconclusive", 1), ((6, 3), "too_few_cases", 0)],
)
def test_insignificant_homogeneity_ratio_is_not_green(event_counts, reason, page_one_count):
    frame = pd.concat(
        make_counts_frame((events, 100, 300)).assign(area=area)
        for area, events in zip("ab", event_counts, strict=True)
    )
    results = compute_results(frame, target="y", segments="area", **POINTS_KEYS)
    checks = [check for check in results.checks if check.code == "grade_homogeneity"]
    assert {(check.status, check.reason) for check in checks} == {("not_assessed", reason)}
    assert get_rating_table(results, "Homogeneity").rows[0][-1].text != "Green"
    text = Digest.from_results(results).to_text(1000)
    assert text.count("within grade Zlow") == page_one_count


def test_points_score_is_told_to_review_the_master_scale():
    frame = make_counts_frame((40, 200, 600))
    results = compute_results(frame, master_scale=SCALE, **POINTS_KEYS)
    assert (
        "Review the probabilities of the master scale" in Digest.from_results(results).findings[-1]
    )


def test_blank_scores_of_one_model_with_every_analysis():
    frame = pd.read_csv(ROOT / "examples/loan_book.csv")
    frame.loc[::9, "pd_v4"] = np.nan
    results = compute_results(
        frame,
        target="default",
        scores=["pd_v3", "pd_v4"],
        champion="pd_v4",
        cutoff=0.2,
        review_cutoff=0.1,
        grade="grade",
        exposure="exposure",
        segments="region",
        fairness=True,
        characteristics="debt_to_income",
    )
    assert results.data.rows_evaluated == frame.pd_v4.notna().sum()
    assert None not in (results.policy, results.rating, results.fairness_comparison)
