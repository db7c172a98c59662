"""Expected values for the printed report, from scikit-learn, SciPy and textbook formulas."""

import numpy as np
from scipy import optimize, special, stats
from sklearn import metrics

CUTOFFS = {"new": 0.5, "old": 0.3}


def find_youden_threshold(outcomes, scores):
    """Return the threshold that maximizes TPR - FPR."""
    fprs, tprs, thresholds = metrics.roc_curve(outcomes, scores)
    return thresholds[np.argmax(tprs - fprs)]


def get_flags(frame, model):
    """Return the flags at the cut-off and at the recommended threshold."""
    scores = frame[model]
    return scores >= CUTOFFS[model], scores >= find_youden_threshold(frame.y, scores)


def compute_wilson(indicators):
    """Return the mean of `indicators`, and the bounds of its Wilson interval."""
    test = stats.binomtest(int(np.sum(indicators)), len(indicators))
    return (test.statistic, *test.proportion_ci(method="wilson"))


def compute_ks(outcomes, scores):
    """Return KS with Newcombe's interval, whose lower side is a quarter longer."""
    flags = scores >= find_youden_threshold(outcomes, scores)
    tpr, tpr_low, tpr_high = compute_wilson(flags[outcomes == 1])
    fpr, fpr_low, fpr_high = compute_wilson(flags[outcomes == 0])
    ks = stats.ks_2samp(scores[outcomes == 1], scores[outcomes == 0]).statistic
    return (
        ks,
        ks - 1.25 * np.hypot(tpr - tpr_low, fpr_high - fpr),
        ks + np.hypot(tpr_high - tpr, fpr - fpr_low),
    )


def compute_auc(outcomes, scores):
    """Return the AUC with DeLong's interval on the logit scale, from all pairs."""
    scores, outcomes = np.asarray(scores), np.asarray(outcomes)
    wins = (np.sign(scores[outcomes == 1, None] - scores[outcomes == 0]) + 1) / 2
    auc = wins.mean()
    standard_error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    half_width = stats.norm.ppf(0.975) * standard_error / (auc * (1 - auc))
    return (auc, *special.expit(special.logit(auc) + np.array([-1, 1]) * half_width))


def fit_calibration(outcomes, scores):
    """Return the intercept with the slope fixed at 1, and the slope with a free intercept."""
    logits = special.logit(scores)

    def compute_loss(intercept, slope):
        return metrics.log_loss(outcomes, special.expit(intercept + slope * logits))

    return (
        optimize.minimize_scalar(lambda intercept: compute_loss(intercept, 1)).x,
        optimize.minimize(lambda parameters: compute_loss(*parameters), [0, 1]).x[1],
    )


def compute_jeffreys_p(outcomes, scores):
    """Return the one-sided p-value against the mean score being too low."""
    event_count = outcomes.sum()
    return stats.beta.cdf(scores.mean(), event_count + 0.5, len(outcomes) - event_count + 0.5)


def compute_psi(reference_values, values):
    """Return the PSI on the deciles of `reference_values`."""
    edges = np.quantile(reference_values, np.arange(1, 10) / 10)
    expected, actual = (
        np.bincount(np.digitize(sample, edges), minlength=10) / len(sample)
        for sample in (reference_values, values)
    )
    return np.sum((actual - expected) * np.log(actual / expected))


def split_into_deciles(frame, model):
    """Return ten equal groups of rows, highest scores first."""
    ordered = frame.sort_values(model, ascending=False)
    return [rows for _, rows in ordered.groupby(np.arange(len(frame)) * 10 // len(frame))]
