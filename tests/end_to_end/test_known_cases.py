"""Synthetic cases of known truth: page 1, results.json, the mail's subject and the exit status."""

import email
import email.policy
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import compute_model_results, compute_results, read_pdf_pages


@dataclass(frozen=True)
class Case:
    arguments: str
    status: str
    page_text: str
    finding: tuple[str, str, str | None] | None = None
    """Its code, scope and subject."""
    recommendation: tuple[str, str | None] | None = None


COUNTED = "--target default --count n"
CASES = [
    Case(
        "latest_calibration --score pd --period month --cutoff 0.15",
        "red",
        "2.14 times as many positive cases occurred as predicted in 2026-12",
        ("calibration", "period", "2026-12"),
    ),
    Case(
        "sentinel --score pd --period month --na-value -999",
        "red",
        "Scores have shifted",
        ("psi", "period", "2026-02"),
    ),
    Case(
        "grades --score pd --count n --grade grade --cutoff 0.08",
        "red",
        "in grade B, and D",
        ("calibration", "grade", "D"),
    ),
    Case(
        "failing_segment --score pd --segment channel --cutoff 0.15",
        "red",
        "AUC 0.506 where channel = broker",
        ("low_auc", "segment", "broker"),
    ),
    Case(
        "multiclass --class-scores m=p_a,p_b,p_c,p_severe",
        "red",
        "AUC 0.248 in class severe",
        ("reversed_score", "class", "severe"),
    ),
    Case(
        "fairness --score pd --segment group --fairness --cutoff 0.2",
        "red",
        "is taken as favourable",
        ("fairness", "segment", "B"),
    ),
    Case(
        "blank_events --score old --score new --champion old --cutoff 0.03",
        "red",
        "43.0% of the positive cases",
        ("calibration", "overall", None),
        ("undecided", None),
    ),
    Case(
        "immature --score pd --period month --cutoff 0.15",
        "amber",
        "--outcomes-through",
        ("immature_outcomes", "period", "2026-09 to 2026-12"),
    ),
    Case("rare --score pd", "green", "No check raised a finding"),
    Case(
        "repeated_id --score a --score b --id borrower",
        "green",
        "borrower repeats",
        None,
        ("undecided", None),
    ),
    Case(
        "temporal_split --model boosting --model logistic --period month",
        "red",
        "favours logistic",
        None,
        ("select", "logistic"),
    ),
    Case(
        "crossing --score broad --score sharp --threshold max-fpr=0.02",
        "green",
        "broad has the higher AUC",
        None,
        ("select", "sharp"),
    ),
    Case(
        "crossing --score broad --score sharp --cost-fp 1 --cost-fn 2",
        "amber",
        "sharp costs less than broad",
        None,
        ("select", "sharp"),
    ),
    Case(
        "label_champion --score pd --cutoff pd=0.06 --predicted never --champion pd",
        "amber",
        "does not call for replacing pd",
        None,
        ("keep", "pd"),
    ),
    Case(
        "simpson_period --score old --score new --champion old --period month",
        "red",
        "worse in 2026-10 to 2026-12",
        None,
        ("undecided", None),
    ),
    Case(
        "miscalibrated_challenger --score old --score new --champion old",
        "red",
        "until it is recalibrated",
        None,
        ("undecided", None),
    ),
    Case(
        "leaking_challenger --score old --score leaky --champion old",
        "amber",
        "suspected of leakage",
        ("leakage", "overall", None),
        ("undecided", None),
    ),
    Case(
        f"equal_volume.csv {COUNTED} --score old --score new --kind rank --champion old "
        "--cutoff old=0.9",
        "green",
        "120 against 20",
        None,
        ("keep", "old"),
    ),
    Case(
        f"declined.csv {COUNTED} --score pd --cutoff 0.1 --segment group --fairness",
        "amber",
        "0.50 times as often",
        ("fairness", "segment", "B"),
    ),
    Case(
        f"failing_grade.csv {COUNTED} --score pd --cutoff 0.1 --grade grade",
        "red",
        "4.00 times as many",
        ("calibration", "grade", "A"),
    ),
    Case(
        f"inconclusive_gini.csv {COUNTED} --score pd --cutoff 0.1 --period month",
        "green",
        "Gini down 30% in 2026-02",
    ),
    Case(
        f"low_auc.csv {COUNTED} --score pd --cutoff 0.03",
        "amber",
        "AUC 0.526",
        ("low_auc", "overall", None),
    ),
    Case(
        f"pending_month.csv {COUNTED} --score pd --cutoff 0.1 --period month",
        "green",
        "outcomes 2026-01 to 2026-03",
    ),
    Case(
        "discrete_scores.csv --target y --score pd --period month --count n",
        "red",
        "PSI 1.13",
        ("psi", "period", "2026-02"),
    ),
    Case(
        "special_codes.csv --target y --score s --period month --drift special_code",
        "amber",
        "PSI 0.29",
        ("input_drift", "period", "special_code"),
    ),
    Case(
        "probability_over_one.csv --target y --score s",
        "red",
        "0.62 times as many",
        ("calibration", "overall", None),
    ),
    Case(
        "exact_zero.csv --target y --score s", "red", "slope 0.24", ("calibration", "overall", None)
    ),
]


@pytest.fixture(scope="session")
def generated(shared, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cases")
    subprocess.run([sys.executable, shared / "cases/make_cases.py", directory], check=True)
    return directory


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.arguments.split()[0])
def test_conclusion_reaches_every_output(case, command, shared, generated):
    name, _, options = case.arguments.partition(" ")
    path = shared / "cases" / name
    if not name.endswith(".csv"):
        path, options = generated / f"{name}.csv", f"{options} --target y"
    # Only page 1 is read, which names a segment or a grade only if the report has its section.
    has_groups = "--segment" in options or "--grade" in options
    Path("case.toml").write_text("" if has_groups else 'sections = ["summary"]')
    command(
        f"run case.toml {options} --format pdf --fail-on amber --out out --data",
        path,
        status=3 * (case.status != "green"),
    )

    stored = json.loads(Path("out/results.json").read_text())
    findings = [check for check in stored["checks"] if check["status"] in ("red", "amber")]
    assert (findings[0]["status"] if findings else "green") == case.status
    assert case.finding in [None, *((c["code"], c["scope"], c["subject"]) for c in findings)]
    recommendation = stored["recommendation"]
    assert (
        recommendation and (recommendation["action"], recommendation["model"])
    ) == case.recommendation
    page_one = read_pdf_pages("out")[0]
    assert case.page_text.replace(" ", "") in page_one.replace(" ", "")
    assert "What next" in page_one
    assert name != "immature" or "ecalibrate" not in page_one

    command("send out --to a@example.com --from b@example.com --eml mail.eml")
    message = email.message_from_bytes(Path("mail.eml").read_bytes(), policy=email.policy.default)
    assert message["Subject"].startswith(f"[{case.status.upper()}]")
    assert ("inconclusive check" in message["Subject"]) == (name == "inconclusive_gini.csv")
    assert page_one.partition("What next. ")[2][:20] in " ".join(
        message.get_body(("plain",)).get_content().split()
    )


def test_auc_floor_applies_to_latest_period(generated):
    results = compute_results(
        generated / "latest_auc.csv", scores="pd", period="month", limits={"auc": {"red": 0.7}}
    )
    (check,) = [check for check in results.findings if check.code == "auc"]
    assert (check.status, check.subject, round(check.value, 2)) == ("red", "2026-12", 0.65)


def test_sentinel_stops_at_its_line(command, generated):
    stderr = command(
        "run --target y --score pd --period month", generated / "sentinel.csv", status=1
    ).stderr
    assert "line 4502" in stderr
    assert "--na-value -999" in stderr


def test_repeated_ids_stay_on_one_side_of_split(generated):
    auc = compute_model_results(
        generated / "repeated_train.csv", models="forest", id="borrower"
    ).auc
    assert auc.low < 0.5 < auc.high


def test_declined_applicants_count_for_flag_rates(shared):
    keys = {"target": "default", "count": "n", "scores": "pd", "cutoff": 0.1, "segments": "group"}
    segments = compute_model_results(shared / "cases/declined.csv", fairness=True, **keys).segments
    assert {s.name: s.flag_rate.value for s in segments} == pytest.approx({"A": 0.2, "B": 0.6})


def test_grades_are_in_order_of_risk(shared):
    keys = {"target": "default", "count": "n", "reverse_scores": "points", "grade": "grade"}
    grades = compute_model_results(shared / "cases/grade_order.csv", **keys).grades
    assert [grade.name for grade in grades] == ["AAA", "AA", "A", "BBB", "BB", "B"]


def test_predicted_class_absent_from_outcomes(shared):
    point = compute_model_results(
        shared / "cases/predicted_extra_class.csv", predicted="pred"
    ).at_cutoff
    assert point.confusion_matrix == [[2, 1, 1], [0, 0, 0], [1, 1, 2]]
