"""Page 1 leads with the status and the change, in the user's words and with short model names."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import reporter
from reporter.config.loading import load_config
from reporter.document.context import ReportContext
from reporter.document.findings import build_findings
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.remedies import describe_action
from reporter.document.sections import build_sections, summary
from reporter.document.verdict import build_verdict
from reporter.document.wording import pluralize_noun
from reporter.records import Estimate
from reporter.results.checks import Check
from tests.support import (
    compute_results,
    extract_html_text,
    extract_page_one,
    make_features_frame,
    make_scores_frame,
)

LABELS = {"positive": "default", "negative": "good loan", "case": "loan", "flagged": "declined"}
MONTHLY_OPTIONS = {"scores": "good", "period": "month", "cutoffs": {"good": 0.3}}


def make_month(month, shift=0.0):
    return make_scores_frame(1500, seed=month, shift=shift).assign(month=f"2026-0{month}")


def build_content(results):
    return summary.build_extras(ReportContext(results))


@pytest.fixture(scope="module")
def drifted_frame():
    return pd.concat([make_month(1), make_month(2), make_month(3, shift=1.2)], ignore_index=True)


@pytest.fixture(scope="module")
def drifted_results(drifted_frame):
    return compute_results(drifted_frame, labels=LABELS, **MONTHLY_OPTIONS)


@pytest.mark.parametrize(
    ("singular", "expected"),
    [
        ("good loan", "good loans"),
        ("loss", "losses"),
        ("policy", "policies"),
        ("day", "days"),
        ("loan in arrears", "loans in arrears"),
        ("diagnosis", "diagnoses"),
        ("insured person", "insured people"),
        ("SMS", "SMSs"),
        ("延滞", "延滞"),
    ],
)
def test_plural(singular, expected):
    assert pluralize_noun(singular) == expected


def test_labels_are_used_with_their_classes():
    frame = make_scores_frame()
    labels = LABELS | {"negative_plural": "performing loans"}
    results = compute_results(frame, scores="good", cutoffs={"good": 0.3}, labels=labels)
    text, flags = str(build_verdict(ReportContext(results))), frame.good >= 0.3
    assert f"catches {frame.y[flags].sum()} of the {frame.y.sum()} defaults" in text
    false_positives, negatives = (frame.y[flags] == 0).sum(), (frame.y == 0).sum()
    assert f"{false_positives} of the {negatives} performing loans are declined" in text


@pytest.mark.parametrize(
    ("file_line", "override", "is_swapped"),
    [("", "0", True), ("", "1", False), ("positive = 0", "no", False), ("positive = 0", "1", True)],
)
def test_nouns_keep_their_class_if_positive_is_overridden(
    tmp_path, file_line, override, is_swapped
):
    path = tmp_path / "report.toml"
    labels = "\n".join(f'{key} = "{value}"' for key, value in LABELS.items())
    path.write_text(f'data = "a.csv"\ntarget = "y"\nscore = "s"\n{file_line}\n[labels]\n{labels}')
    labels = load_config({"positive": override}, path).labels
    expected = (
        ("good loan", "default", None) if is_swapped else ("default", "good loan", "declined")
    )
    assert (labels.positive, labels.negative, labels.flagged) == expected


def test_noun_that_names_a_class_stays_with_it():
    frame = make_scores_frame()
    frame = frame.assign(y=frame.y.map({0: "repaid", 1: "default"}))
    results = compute_results(frame, reverse_scores="good", positive="repaid", labels=LABELS)
    context = ReportContext(results)
    assert (context.negative.plural, context.flagged) == ("defaults", "flagged")


def test_monthly_headline_and_tiles(drifted_frame, drifted_results):
    content = build_content(drifted_results)
    previous, latest = (drifted_frame[drifted_frame.month == f"2026-0{n}"] for n in (2, 3))
    old_rate, new_rate = ((month.good >= 0.3).mean() for month in (previous, latest))
    assert content.verdict.headline.startswith("Red on population stability (PSI).")
    rates = f"from {old_rate:.1%} to {new_rate:.1%}"
    assert f"the share of loans declined rose {rates}" in content.verdict.headline
    assert f"Confirm that the rise in loans declined, {rates}, is acceptable" in content.next_step
    assert "better than chance" not in str(content.verdict)
    gini, psi, ratio, flag_rate = content.tiles
    assert gini.value == f"{2 * roc_auc_score(latest.y, latest.good) - 1:.3f}"
    assert ratio.value == f"{latest.y.sum() / latest.good.sum():.2f}"
    assert ratio.uncertainty.endswith("within noise")
    assert psi.uncertainty.endswith("a significant shift")
    assert flag_rate[1:] == (f"{new_rate:.1%}", f"up from {old_rate:.1%}, beyond noise")


def test_change_test_adds_margins_in_quadrature():
    # The facing margins are 3 and 4, so the difference is significant above 5.
    lower = Estimate(value=0, low=-10, high=3)
    for value, expected in ((4.9, False), (5.1, True)):
        upper = Estimate(value=value, low=value - 4, high=value + 10)
        assert lower.differs_significantly_from(upper) == expected
        assert upper.differs_significantly_from(lower) == expected


def test_new_continuing_and_cleared_findings(tmp_path):
    headlines, options = [], MONTHLY_OPTIONS | {"target": "y", "format": "html"}
    for month, shift in enumerate((0, 1.2, 1.2, 0), start=1):
        report = reporter.compare(make_month(month, shift), **options)
        options["baseline"] = tmp_path / str(month)
        report.save(options["baseline"])
        headlines.append(build_content(report.results).verdict.headline)
    assert headlines[1].endswith("Since the last report: 1 new finding.")
    assert headlines[2].endswith("Since the last report: 1 continuing finding, and none is new.")
    assert headlines[3].startswith("Green")
    assert headlines[3].endswith("Since the last report: 1 cleared finding.")


def test_finding_that_turns_red_is_reported_as_worse(tmp_path):
    verdicts, options = [], MONTHLY_OPTIONS.copy()
    for month, shift in enumerate((0, 0.6, 1.2, 1.2), start=1):
        results = compute_results(make_month(month, shift), **options)
        options["baseline"] = tmp_path / f"{month}.json"
        options["baseline"].write_bytes(results.to_json())
        verdicts.append(build_content(results).verdict)
    assert [verdict.status for verdict in verdicts] == ["green", "amber", "red", "red"]
    assert verdicts[2].headline.endswith("Since the last report: 1 worsened finding.")
    assert "Worse, from amber to red: population stability (PSI)." in verdicts[2].evidence
    assert verdicts[3].headline.endswith("1 continuing finding, and none is new.")


def test_green_headline_states_pending_outcomes():
    frame = pd.concat([make_month(1), make_month(2).assign(y=np.nan)], ignore_index=True)
    content = build_content(compute_results(frame, outcomes_through="2026-01", **MONTHLY_OPTIONS))
    assert content.verdict.status == "green"
    assert content.verdict.headline.endswith("Outcomes are pending for 2026-02.")
    assert content.tiles[0].label == "Gini, 2026-01"
    assert "Gini" not in content.verdict.headline


def test_comparison_follows_the_status(drifted_frame):
    results = compute_results(drifted_frame, scores=["good", "weak"], period="month")
    verdict = build_content(results).verdict
    assert verdict.headline.startswith("Red on ")
    assert "good ranks cases better than weak" in verdict.body


def test_single_model_with_a_finding_leads_with_its_status():
    frame = make_scores_frame(1500)
    results = compute_results(frame.assign(good=frame.good / 2), scores="good")
    assert build_content(results).verdict.headline == "Red on calibration."


def test_finding_names_its_segment_limit_and_check(drifted_results):
    check = Check(code="calibration", model="good", status="red", value=1.503, limit=1.5)
    segment = check.model_copy(update={"scope": "segment", "column": "sex", "subject": "F"})
    detail = CHECK_MESSAGES["calibration"].format_detail(segment, ReportContext(drifted_results))
    assert detail == "just over 1.50 times as many defaults occurred as predicted where sex = F"
    sample = check.model_copy(update={"scope": "sample", "subject": "dev"})
    context = ReportContext(drifted_results.model_copy(update={"checks": [sample]}))
    action = describe_action(context, build_findings(context)[0], "good")
    assert action == "Find out why good fails the check on calibration in sample dev."


def test_test_file_and_display_names(tmp_path):
    for seed, name in enumerate(("train.csv", "holdout.csv")):
        make_features_frame(120, seed=seed).to_csv(tmp_path / name, index=False)
    names = {
        "svm:kernel=linear,C=10": "svm (linear)",
        "tree:max_depth=2": "tree (max_depth=2)",
        "tree:max_depth=20": "tree (max_depth=20)",
        "sklearn.naive_bayes.GaussianNB": "GaussianNB",
    }
    report = reporter.compare(
        tmp_path / "train.csv", test=tmp_path / "holdout.csv", target="y", models=list(names)
    )
    page_one = extract_page_one(report)
    assert "120 test rows of holdout.csv" in page_one
    assert "Training data: train.csv" in page_one
    assert all(short in page_one and full not in page_one for full, short in names.items())
    assert set(report.results.ranking) == set(names)
    (section,) = (x for x in build_sections(report.results) if x.key == "models")
    overview = next(x for x in section.blocks if getattr(x, "title", "") == "The models")
    assert {row[0].detail: row[0].text for row in overview.rows} == names
    html_text = extract_html_text(report.to_html())
    assert "Permutation importance of svm (linear)" in html_text
    assert "importance of svm:kernel" not in html_text
