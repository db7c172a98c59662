"""Reports with edge cases for the layout.

To write them: python -m tests.gallery DIRECTORY [LAYOUT]
"""

import sys
from pathlib import Path

import numpy as np

import reporter
from tests.support import ROOT, expit, make_features_frame, make_scores_frame

LONG = "Retail mortgage probability of default, recalibrated take"


def build_one_model_report():
    return reporter.compare(make_scores_frame(), target="y", scores="good")


def build_two_trained_report():
    table = make_features_frame(100).assign(y=lambda t: np.where(t.y, "deny", "approve"))
    return reporter.compare(
        table, target="y", positive="deny", models=["logistic", "svm:kernel=linear"]
    )


def build_monitored_report(directory):
    file = ROOT / "examples/loan_book.toml"
    earlier = reporter.compare(file, data=ROOT / "examples/monthly/2026-10.csv", date="2026-11-02")
    baseline = earlier.save(directory / "earlier", format="html", overwrite=True)
    keys = {"threshold": "cost", "cost_fp": 900, "cost_fn": "exposure", "fairness": True}
    return reporter.compare(file, baseline=baseline, paper="Letter", **keys)


def build_twelve_long_names_report():
    frame, rng = make_scores_frame(3000), np.random.default_rng(1)
    logit = np.log(frame.good / (1 - frame.good))
    scores = {
        f"{LONG} {n + 10}": expit(logit + rng.normal(n / 9, 0.2 + n / 8, 3000)) for n in range(12)
    }
    frame = frame.assign(**scores, y=frame.y.mask(frame.index < 60))
    return reporter.compare(
        frame,
        target="y",
        scores=list(scores),
        champion=list(scores)[3],
        period="month",
        segments="region",
    )


def build_four_classes_report():
    return reporter.compare(
        make_features_frame(800, classes=4), target="y", models=["logistic", "svm"]
    )


def build_thirty_classes_report():
    table = make_features_frame(6000, classes=30).assign(y=lambda t: "product line " + t.y)
    return reporter.compare(table, target="y", models=["logistic", "naive-bayes"])


def build_other_scripts_report():
    frame = make_scores_frame(900).rename(columns={"good": "新しいモデル", "weak": "Старая модель"})
    frame["y"] = np.where(frame.y, "متعثر", "返済済み")
    frame["region"] = frame.region.map({"North": "Север", "South": "الجنوب"})
    frame["الدخل"], frame["年齢"] = (
        np.log(frame["Старая модель"]),
        frame.weight + np.sin(frame.index),
    )
    keys = {
        "scores": ["新しいモデル", "Старая модель"],
        "models": "logistic",
        "features": ["الدخل", "年齢"],
    }
    return reporter.compare(
        frame, target="y", positive="متعثر", segments="region", title="与信モデルの検証", **keys
    )


def build_rare_positives_report():
    frame = make_scores_frame(200_000, shift=-6.7).assign(
        weak=lambda r: (r.good * np.resize([0.3, 1, 4], len(r))).clip(1e-6, 0.9)
    )
    return reporter.compare(frame, target="y", scores=["good", "weak"], period="month")


def build_samples_report():
    frame = make_scores_frame(9000).assign(month=np.repeat(["2026-01", "2026-02", "2026-03"], 3000))
    is_out_of_time = frame.month == "2026-03"
    frame["sample"] = np.where(is_out_of_time, "oot", np.resize(["dev", "dev", "test"], 9000))
    frame["weak"] = frame.weak.mask(is_out_of_time, frame.weak**2)
    keys = {"scores": ["good", "weak"], "champion": "weak", "segments": "region"}
    return reporter.compare(frame, target="y", sample="sample", period="month", **keys)


def build_drift_report():
    keys = {"scores": ["good", "weak"], "cutoffs": 0.4, "segments": "region", "drifts": "weight"}
    frame = make_scores_frame(3000).assign(y=None)
    return reporter.compare(frame, target="y", period="month", fairness=True, **keys)


def build_annual_validation_report():
    return reporter.compare(ROOT / "examples/annual_validation.toml")


def list_report_builders(directory):
    """Return a function for each report, by name. A baseline is written under `directory`."""
    return {
        "one_model": build_one_model_report,
        "two_trained": build_two_trained_report,
        "twelve_long_names": build_twelve_long_names_report,
        "four_classes": build_four_classes_report,
        "thirty_classes": build_thirty_classes_report,
        "other_scripts": build_other_scripts_report,
        "rare_positives": build_rare_positives_report,
        "samples": build_samples_report,
        "drift": build_drift_report,
        "annual_validation": build_annual_validation_report,
        "monitored": lambda: build_monitored_report(directory),
    }


def write_gallery(directory, layout="standard"):
    """Write each report under `directory`, in `layout`."""
    for name, build_report in list_report_builders(directory).items():
        report = reporter.Report(replace_document(build_report().results, layout=layout))
        print(report.save(directory / name, overwrite=True))


def replace_document(results, **fields):
    """Return `results` with the given `fields` of its document metadata replaced."""
    document = type(results.document).model_validate(dict(results.document) | fields)
    return results.model_copy(update={"document": document})


if __name__ == "__main__":
    write_gallery(Path(sys.argv[1]), *sys.argv[2:])
