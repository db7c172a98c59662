"""Page 1 on data with a planted defect: it must not reassure, nor advise the wrong remedy."""

import numpy as np
import pytest

from reporter.document.context import ReportContext
from reporter.document.sections import summary
from tests.support import add_outcomes, compute_results, draw_scores_frame, expit


@pytest.fixture(scope="module")
def frame():
    frame = add_outcomes(draw_scores_frame(6000, seed=0))
    noise = np.random.default_rng(1).normal(size=len(frame))
    return frame.assign(
        weaker=expit(0.7 * (frame.logit + 2.2 + 0.8 * noise) - 2.1),
        draw=np.random.default_rng(2).random(len(frame)),
        part=np.where(frame.month > "2025-04", "oot", "dev"),
    )


def build_content(results):
    return summary.build_extras(ReportContext(results))


def get_cutoff_status(results):
    return next(check.status for check in results.checks if check.code == "cutoff")


@pytest.mark.parametrize("cutoff", [0.6, 0.012])
@pytest.mark.parametrize("options", [{}, {"threshold": "f1"}, {"period": "month"}])
def test_extreme_cutoff_without_objective_is_questioned(frame, cutoff, options):
    results = compute_results(frame, scores="score", cutoff=cutoff, **options)
    recall = (frame.score[frame.y == 1] >= cutoff).mean()
    content = build_content(results)
    assert get_cutoff_status(results) == "not_assessed"
    assert f"which no check judges: it catches {recall:.1%} of" in content.next_step
    assert "the cut-off" in content.other_checks.partition("Not assessed:")[2]


def test_moderate_cutoff_passes_only_a_rule(frame):
    results = compute_results(frame, scores="score", cutoff=0.2)
    assert build_content(results).next_step.endswith("but they do not judge the cut-off.")
    results = compute_results(frame, scores="score", cutoff=0.2, cost_fp=1, cost_fn=4)
    assert get_cutoff_status(results) == "green"
    assert build_content(results).next_step == "Nothing in these checks calls for action."


def test_labels_that_catch_few_events_are_questioned(frame):
    results = compute_results(frame.assign(label=(frame.score > 0.6) * 1), predicted="label")
    assert build_content(results).next_step.startswith("Confirm the cut-off of label")


def test_corrected_cutoff_clears_its_finding(frame, tmp_path):
    baseline = tmp_path / "results.json"
    baseline.write_bytes(compute_results(frame[:3000], scores="score", cutoff=0.99).to_json())
    results = compute_results(frame[3000:], scores="score", cutoff=0.2, baseline=baseline)
    assert [key.code for key in results.monitoring.baseline.cleared_findings] == ["cutoff"]
    assert [(x.check, x.state) for x in results.findings_log] == [("cutoff", "closed")]


@pytest.mark.parametrize(
    "models", [{"scores": "score"}, {"scores": ["score", "weaker"], "champion": "score"}]
)
def test_box_gives_the_figure_behind_amber(frame, models):
    options = {"cutoff": "score=0.2", "threshold": "max-flags=100", "period": "month"}
    verdict = build_content(compute_results(frame, **models, **options)).verdict
    assert verdict.headline.startswith("Amber on the cut-off")
    assert f"{(frame.score >= 0.2).sum() / 6:.0f} cases a month are flagged" in verdict.evidence
    assert "stayed within noise" not in str(verdict)


def test_perfect_score_is_not_recalibrated(frame):
    rows = frame.assign(score=expit(frame.logit + 8 * frame.y - 3))
    results = compute_results(rows, scores="score", cutoff=0.9, cost_fp=1, cost_fn=4)
    content = build_content(results)
    assert results.status == "red"
    assert "score is suspected of leakage" in content.verdict.evidence
    assert content.next_step == (
        "Check whether the outcome leaked into the score. Then review the cut-off of score."
    )


@pytest.mark.parametrize("champion", [None, "score", "weaker"])
def test_better_but_reversed_model_blocks_the_choice(frame, champion):
    rows = frame.assign(score=1 - frame.score)
    results = compute_results(rows, scores=["score", "weaker"], champion=champion)
    assert (results.recommendation.model, results.recommendation.blockers) == (
        None,
        ["reversed_rival"],
    )
    assert "until the direction of score is settled" in build_content(results).next_step


def test_worse_reversed_model_blocks_nothing(frame):
    results = compute_results(frame.assign(weaker=1 - frame.weaker), scores=["score", "weaker"])
    assert results.recommendation.model == "score"


def test_score_reversed_out_of_time_is_not_declared_reversed(frame):
    rows = frame.assign(score=frame.score.mask(frame.part == "oot", 1 - frame.score))
    next_step = build_content(compute_results(rows, scores="score", sample="part")).next_step
    assert next_step == "Do not rely on score on these rows: check how that score was exported."


def test_model_without_recommended_threshold_has_no_counts(frame):
    results = compute_results(frame.assign(score=1 - frame.score), scores="score", cutoff=0.8)
    assert list(summary.build_ranking_table(ReportContext(results)).header) == ["Model", "AUC"]


def test_tie_with_a_red_model_is_no_free_choice(frame):
    results = compute_results(frame.assign(low=0.4 * frame.score), scores=["score", "low"])
    assert build_content(results).next_step == "Do not adopt low while it is red on calibration."


def test_tie_names_the_model_that_broke_in_the_last_period(frame):
    rows = frame.assign(score=frame.score.mask(frame.month == "2025-06", frame.score[::-1].values))
    results = compute_results(rows, scores=["score", "weaker"], period="month")
    assert results.recommendation.blockers == ["no_clear_lead"]
    assert "but score is worse in 2025-06" in build_content(results).verdict.evidence


def test_immature_outcomes_do_not_move_the_cutoff(frame):
    known_rate = frame.month.map({"2025-04": 0.7, "2025-05": 0.4, "2025-06": 0.1}).fillna(1)
    rows = frame.assign(y=frame.y * (frame.draw < known_rate))
    options = {"cutoff": "score=0.2", "cost_fp": 1, "cost_fn": 4, "period": "month"}
    results = compute_results(rows, scores=["score", "weaker"], champion="score", **options)
    content = build_content(results)
    assert get_cutoff_status(results) == "not_assessed"
    assert content.next_step.endswith("(--outcomes-through), and run again.")
    assert "would save" not in content.verdict.consequence
    assert "calibration" in content.other_checks.partition("Not assessed:")[2]
    results = compute_results(rows, scores="score", threshold="max-fpr=0.5", **options)
    assert get_cutoff_status(results) == "not_assessed"


def test_shortfall_in_the_latest_file_questions_its_outcomes(frame, tmp_path):
    rows = frame.assign(y=frame.y * ((frame.part == "dev") | (frame.draw < 0.4)))
    next_step = build_content(compute_results(rows, scores="score", sample="part")).next_step
    assert next_step.startswith("Confirm that the outcomes of oot are complete; if so,")
    baseline, options = tmp_path / "results.json", {"scores": "score", "period": "month"}
    baseline.write_bytes(compute_results(rows[rows.month == "2025-04"], **options).to_json())
    results = compute_results(rows[rows.month == "2025-05"], baseline=baseline, **options)
    assert build_content(results).next_step.startswith("Confirm that the outcomes of 2025-05 are")
