"""The printed text of each reason code and omitted topic in the results."""

from reporter.results.checks import MIN_RELIABLE_CLASS_SIZE, REASON_TOO_FEW_CASES, Check

REASON_MESSAGES = {
    "inconclusive": "it is past its limit, but not significantly",
    "too_few_cases": f"an outcome occurs fewer than {MIN_RELIABLE_CLASS_SIZE} times",
    "no_probability": "the model gives no probability",
    "nearly_probability": "a few scores lie outside 0 to 1 (correct them, or treat all as ranks)",
    "no_earlier_period": "there is no earlier period or baseline to compare with",
    "no_earlier_auc": "there is no earlier AUC to compare with",
    "no_usable_rows": "no row of the latest period could be used",
    "no_gini": "the reference and a later period do not both have a Gini above 0",
    "immature_outcomes": "the latest outcomes seem incomplete",
    "no_chosen_threshold": "the model has no cut-off or recommended threshold",
    "no_cost_rule": "the threshold rule is not the lowest cost, so no saving is tested",
    "no_objective": "no cap, budget or costs were given to judge the cut-off by",
    "imprecise_gini": "a group has too few cases to tell its loss of Gini from noise",
    "no_grade_order": "grades tie in mean score, and no master scale orders them",
    "unranked_grade": "their grade has no score, and no master scale ranks it",
    "no_previous_grade": "no evaluated row has a previous grade",
    "too_many_grades": "there are over 100 grades",
    "id_repeats_in_period": "an id repeats within a period, and no previous grade is given",
    "blank_exposure": "their exposure is blank, and counts as 0",
    "small_grade_segments": "no grade has both classes and enough cases in two segments",
    "no_favourable_decision": "neither group gets the favourable decision",
    "no_slices": "no column divides the cases into groups that are large enough",
    "single_group": "there is only one group",
    "two_classes_only": "it applies to two classes only",
    "not_requested": "this run does not ask for it",
    "class_absent": "the class does not occur",
    "class_never_predicted": "the class is never predicted",
    "no_other_class": "no other class occurs",
    "no_cases": "there are no rows",
    "constant_prediction": "every case is given the same class",
    "single_case": "a class has only one case",
    "not_independent": "they assume independent cases of equal weight",
    "few_expected_events": "fewer than 5 cases are expected in a class",
    "no_calibration_data": "too few outcomes are known to convert scores to probabilities",
    "baseline_miscalibrated": "the baseline is miscalibrated, and stores no correction",
    "no_expected_event": "no positive outcome is expected",
    "degenerate_probabilities": "every probability is 0, 0.5 or 1",
    "degenerate_band": "a band holds only probabilities of 0, or of 1",
    "no_threshold": "the model has no threshold",
    "labels_only": "the model gives labels, not scores",
    "single_class": "only one class is present",
    "no_outcomes": "no outcome is known yet",
    "in_sample": "the model was trained on the reference sample, where its scores are optimistic",
    "zero_total": "no case adds to it",
    "zero_reference_rate": "the rate that it is compared with is zero",
    "classes_separated": "the scores of the two classes do not overlap",
    "no_convergence": "the logistic fit does not settle",
    "clustered": "resampling does not keep clusters together",
    "impossible_outcome": "something happened that was given a probability of 0",
    "no_threshold_pair": "both models need a score with a threshold",
    "champion_flags_nobody": "the champion predicts no positive outcome",
    "empty_group": "nobody is in this group",
    "constant_score": "the score is the same for every row",
    "no_better_than_chance": "no threshold does better than chance",
    "no_flags_cheapest": "acting on no case costs least",
    "taken_as_ranks": "the scores are not probabilities, but taken as ranks",
    "too_few_to_resample": "an outcome occurs fewer than 5 times",
    "concentrated_value": "a few large amounts make up most of the value",
    "no_event_value": "no positive outcome has an amount above 0",
    "few_amounts": "it would disclose the amounts of a few cases",
    "rule_not_met": "no threshold meets the rule",
    "no_period": "they have no period; all other sections count them",
    "no_grid": "no important feature has two values that enough cases share",
    "model_failed": "the model fails on the inputs that this needs",
    "bins_changed": "an input’s bins differ from the baseline’s, so its reference starts again",
    "empty_class": "the bin has cases of one class only",
    "small_group": "the group is too small to disclose",
}
TOPIC_LABELS = {
    "performance": "Performance, thresholds and the comparison of models",
    "spiegelhalter_test": "Spiegelhalter's test",
    "hosmer_lemeshow_test": "Hosmer-Lemeshow test",
    "calibration_tests": "Spiegelhalter, Hosmer-Lemeshow and Jeffreys tests",
    "thresholds_gains": "Thresholds and gains",
    "thresholds_calibration_gains": "Thresholds, calibration and gains",
    "recommended_threshold": "Recommended threshold",
    "calibration": "Calibration",
    "policy": "Operating policy",
    "strategy": "Top capture, decision bands and the strategy table",
    "weak_slice": "Weak slices",
    "swap_sets": "Swap sets",
    "undated_stability": "Stability of undated rows",
    "information_value": "Observed rate, WoE and IV of characteristics",
    "marginal_information_value": "Marginal IV",
    "input_baseline": "Drift of an input since the baseline",
    "grades": "Back-test by grade",
    "grade_tests": "Jeffreys and correlated binomial tests by grade",
    "grade_exposure": "Exposure of some graded rows",
    "migration": "Migration matrix",
    "unranked_migration": "Migration of some rows",
    "threshold_resampling": "Threshold interval and cross-fitting",
    "importance": "Feature importance",
    "training_performance": "Performance on the training rows",
    "unseen_categories": "New categories",
    "coefficients": "Coefficients",
    "boundary": "Decision boundary",
    "robustness": "Robustness",
    "partial_dependence": "Partial dependence",
    "fairness_comparison": "Fairness at an equal acceptance rate",
}
# Schema 1 stores text instead of codes. These keys are stored values and must not be reworded.
_CODES_BY_SCHEMA_1_TEXT = {
    "Calibration": "calibration",
    "Thresholds, calibration and gains": "thresholds_calibration_gains",
    "numbers standardised": "standardised",
}


def describe_reason(reason: str | None) -> str:
    """Return the clause that follows "because". Schema 1 stores that clause itself."""
    return REASON_MESSAGES.get(reason or "", reason or "")


def describe_check_reason(check: Check) -> str:
    """Return the clause that follows "because", for a check that was not assessed."""
    if _is_within_limits(check):
        subject = "O/E" if check.measure == "observed_over_expected" else "the result"
        return f"{subject} is {_describe_small_sample(check)}"
    return describe_reason(check.reason)


def format_unassessed_footnote(check: Check) -> str:
    """Return the footnote of a check that was not assessed, before `[labels]` are applied."""
    if _is_within_limits(check):
        return f"Not assessed: {describe_check_reason(check).removeprefix('the result is ')}."
    return f"Not assessed where {describe_reason(check.reason)}." if check.reason else ""


def _is_within_limits(check: Check) -> bool:
    """Return whether only the sample size keeps `check` from being green."""
    return check.reason == REASON_TOO_FEW_CASES and check.limit is None and check.value is not None


def _describe_small_sample(check: Check) -> str:
    text = "within limits, but on too few cases for Green"
    # These checks do not use the outcomes, so the size of a class is irrelevant.
    if check.code in ("psi", "input_drift", "fairness"):
        return text
    return f"{text} ({MIN_RELIABLE_CLASS_SIZE} of each outcome)"


def normalize_code(stored_value: str) -> str:
    """Return the code of an omitted topic or preprocessing step, to branch on in any schema."""
    return _CODES_BY_SCHEMA_1_TEXT.get(stored_value, stored_value)
