"""Faults that one small sample has, and that the whole file would hide."""

import numpy as np
import pandas as pd
import pytest

import reporter
from tests.support import (
    add_outcomes,
    compute_results,
    draw_scores_frame,
    expit,
    extract_page_one,
    find_findings,
)


def make_samples_frame(**row_counts):
    frame = add_outcomes(draw_scores_frame(sum(row_counts.values()), seed=91))
    return frame.assign(part=np.repeat(list(row_counts), list(row_counts.values())))


def test_exclusions_are_checked_in_each_sample():
    frame = make_samples_frame(dev=19_400, oot=600)
    frame.loc[19_850:, "score"] = None
    report = reporter.compare(frame, target="y", scores="score", sample="part", format="html")
    (check,) = find_findings(report.results, "rows_set_aside")
    assert (check.subject, check.value) == ("oot", 0.25)
    assert "in sample oot could not be used" in extract_page_one(report)


def test_exclusions_are_checked_in_each_class_of_sample():
    frame = make_samples_frame(dev=19_400, oot=600)
    events = frame.index[(frame.part == "oot") & (frame.y == 1)]
    frame.loc[events[:15], "score"] = None
    results = compute_results(frame, scores="score", sample="part")
    (check,) = find_findings(results, "rows_set_aside")
    assert (check.subject, check.label, check.value) == ("oot", "1", 15 / len(events))


@pytest.mark.parametrize("name", ["OOT_2026", "oot 2026Q1", "Out-of-time H1"])
def test_dated_out_of_time_sample_precedes_test(name):
    frame = make_samples_frame(dev=500, test=500, **{name: 500})
    assert compute_results(frame, scores="score", sample="part").setup.evaluation_sample == name


def test_red_in_other_sample_blocks_replacement():
    frame = make_samples_frame(dev=4000, test=4000, later=4000)
    frame["old"] = expit(0.6 * frame.logit - 0.7 + np.random.default_rng(92).normal(0, 0.5, 12_000))
    frame["new"] = frame.logit.mask(frame.part == "later", -frame.logit)
    keys = {"scores": ["old", "new"], "champion": "old", "kinds": {"old": "rank"}, "sample": "part"}
    assert (
        compute_results(frame.query("part != 'later'"), **keys).recommendation.action == "replace"
    )
    assert compute_results(frame, **keys).recommendation.action != "replace"


def test_copy_of_training_sample_is_perfect_score():
    frame = make_samples_frame(dev=600, oot=600)[["logit", "y", "part"]]
    frame = pd.concat([frame, frame[:600].assign(part="test")])
    results = compute_results(frame, models="tree:min_samples_leaf=1,max_depth=None", sample="part")
    assert [check.subject for check in find_findings(results, "perfect_score")] == ["test"]
