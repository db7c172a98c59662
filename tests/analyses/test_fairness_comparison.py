"""Adverse impact at an equal acceptance rate, and numeric segments."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reporter
from reporter.document.alternatives import describe_alternative
from reporter.document.context import ReportContext
from reporter.document.sections import segments as segments_section
from reporter.exceptions import ConfigError, DataError
from reporter.render.digest import Digest
from reporter.results import Results
from reporter.results.redaction import redact_omitted_sections

OPTIONS = {"champion": "old", "cutoffs": {"old": 0.3}, "segments": "group", "fairness": True}


def compute_results(frame, **options):
    return reporter.compare(frame, target="y", **options).results


@pytest.fixture(scope="module")
def frame():
    rng, row_count = np.random.default_rng(0), 3000
    risk, is_b = rng.normal(-1.3, 1.2, row_count), rng.random(row_count) < 0.35
    logits = {"old": risk + 1.2 * is_b - 0.4, "new": risk, "weak": rng.normal(risk, 2)}
    return pd.DataFrame(
        {
            "y": (rng.logistic(size=row_count) < risk).astype(int),
            "group": np.where(is_b, "B", "A"),
            "age": rng.integers(18, 72, row_count),
            **{name: 1 / (1 + np.exp(-logit)) for name, logit in logits.items()},
        }
    )


@pytest.mark.parametrize("sample", ["dev", "oot"])
def test_adverse_impact_matches_reference(shared, sample):
    reference = json.loads((shared / "reference/rating_book.json").read_text())
    expected = reference["adverse_impact"]["values"][sample]
    frame = pd.read_csv(shared / "reference/rating_book.csv").query("sample == @sample")
    frame = frame.assign(y=frame["default"], old=frame["pd"], half=frame["pd"] / 2)
    results = compute_results(frame, scores=["old", "half"], **OPTIONS | {"cutoffs": {"old": 0.12}})
    segments = {segment.name: segment for segment in results.model("old").segments}
    for name, values in expected.items():
        rate = segments[name].favourable_rate.value
        assert rate == pytest.approx(values["approval_rate"], abs=1e-9)
        assert rate * segments[name].cases == pytest.approx(values["approved_count"])
    for model in results.fairness_comparison.models:
        assert [group.name for group in model.groups] == ["B", "C"]
        for group in model.groups:
            values, segment = expected[group.name], segments[group.name]
            for ratio in (group.ratio, segment.adverse_impact_ratio):
                assert [ratio.value, ratio.low, ratio.high] == pytest.approx(
                    [values["air"], *values["air_interval_95_log"]], abs=1e-9
                )
            flag_ratio = segment.ratios.flag_rate.value
            assert flag_ratio == pytest.approx(values["flag_rate_ratio"], abs=1e-9)


def test_alternative_is_named_on_page_one(frame):
    results = compute_results(frame, scores=["old", "new"], **OPTIONS)
    is_accepted = frame["new"].rank() <= (frame["old"] < 0.3).sum()
    rates, model = is_accepted.groupby(frame["group"]).mean(), results.fairness_comparison.models[1]
    assert model.groups[0].ratio.value == pytest.approx(rates["B"] / rates["A"])
    assert model.recall.value == pytest.approx(1 - is_accepted[frame["y"] == 1].mean())
    assert model.accepted_event_rate.value == pytest.approx(frame["y"][is_accepted].mean())
    assert "new is a less discriminatory" in Digest.from_results(results).findings[-1]


@pytest.mark.parametrize(
    ("rival", "expected"), [("weak", "not shown to perform as well"), ("half", "no model has")]
)
def test_alternative_needs_evidence(frame, rival, expected):
    results = compute_results(frame.assign(half=frame["old"] / 2), scores=["old", rival], **OPTIONS)
    assert expected in describe_alternative(ReportContext(results))


def test_ties_are_split_and_counts_equal_expanded_rows(frame):
    rows = frame[["y", "group", "old", "new"]].round(1).assign(new=lambda x: 100 - 100 * x["new"])
    options = {"scores": "old", "reverse_scores": "new", **OPTIONS}
    expanded = compute_results(rows, **options).fairness_comparison
    counted = compute_results(rows.value_counts().reset_index(), count="count", **options)
    model = expanded.models[1]
    # The accepted events, counted in two ways, agree only at exactly the benchmark's rate.
    assert model.accepted_event_rate.value * (rows["old"] < 0.3).sum() == pytest.approx(
        (1 - model.recall.value) * rows["y"].sum()
    )
    actual = counted.fairness_comparison.models[1].groups[0].difference
    assert dict(actual) == pytest.approx(dict(model.groups[0].difference))


def test_small_and_omitted_groups_are_not_disclosed(frame):
    frame = frame.assign(group=["Zq"] * 3 + list(frame["group"][3:]))
    comparison = compute_results(frame, scores=["old", "new"], **OPTIONS).fairness_comparison
    assert [group.name for group in comparison.models[1].groups] == ["B"]
    results = compute_results(frame, scores=["old", "new"], sections=["data"], **OPTIONS)
    assert redact_omitted_sections(results).fairness_comparison is None


def test_age_bins_are_round_ordered_and_frozen(frame, command):
    frame.to_csv("first.csv", index=False)
    frame.assign(age=frame["age"] // 5 * 5 + 10).to_csv("second.csv", index=False)
    options = "--target y --score old --segment age --fairness --format html"
    command(f"run first.csv {options} --reference-group age=35 --out first")
    command(f"run second.csv {options} --baseline first --out second")
    first, second = (Results.read(Path(name)) for name in ("first", "second"))
    assert first.setup.reference_groups == {"age": "30 to < 40"}
    assert second.setup.segment_bins == first.setup.segment_bins
    table = segments_section.build_blocks(ReportContext(first))[1]
    labels = ["< 30", "30 to < 40", "40 to < 50", "50 to < 60", "≥ 60"]
    assert [row[0].text for row in table.rows] == labels
    expected = pd.cut(frame["age"], [0, 30, 40, 50, 60, 99], right=False).value_counts(sort=False)
    assert [row[1].value for row in table.rows] == expected.tolist()
    command("verify second --data second.csv")


def test_only_measurements_are_binned(frame):
    age = frame["age"]
    columns = {"term": age % 3 * 12, "year": age + 1950, "branch": age, "area": age}
    columns |= {"income": frame["new"] * 1e5, "padded": age.map("{:03}".format)}
    bins = {"area": {"categorical": True}, "age": [62]}
    results = compute_results(
        frame.assign(**columns),
        scores="old",
        segments=[*columns, "age"],
        bins=bins,
        fairness=True,
        reference_groups={"age": ">= 62"},
    )
    assert list(results.setup.segment_bins) == ["income", "age"]
    assert results.setup.reference_groups == {"age": "≥ 62"}


@pytest.mark.parametrize("row_count", [400, 3000])
@pytest.mark.parametrize("step", [1, 7919])
def test_numeric_id_is_rejected(frame, row_count, step):
    rows = frame[:row_count].assign(customer=10**8 + step * np.arange(row_count))
    with pytest.raises(DataError, match="distinct values"):
        compute_results(rows, scores="old", segments="customer")


def test_unknown_bin_is_rejected(frame):
    with pytest.raises(ConfigError, match="not in the data"):
        compute_results(
            frame, scores="old", segments="age", fairness=True, reference_groups={"age": "young"}
        )
