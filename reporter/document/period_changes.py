"""The monitored metrics of the latest period and their changes, as tiles and as sentences."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from reporter.document.context import ReportContext
from reporter.document.extras import Tile
from reporter.document.formatting import format_decimal, format_exact, to_sentence_case
from reporter.document.policy import format_rate, get_period_noun
from reporter.results.models import ModelResults
from reporter.results.monitoring import MetricChange, MonitoredMetric, PeriodMetrics
from reporter.text import format_list

MIN_FLAG_RATE_CHANGE = 0.1
"""A smaller relative change calls for no action, even if it is significant."""


class _Metric(NamedTuple):
    """The wording of a monitored metric."""

    key: MonitoredMetric
    label: str
    noun: str
    """The name within a sentence."""
    format_value: Callable[[float], str]


class _Change(NamedTuple):
    """The text for one metric in the latest period."""

    tile: Tile
    clause: str = ""
    """Such as "the flag rate rose from 14.0% to 33.6%"; empty unless beyond noise."""
    stable_noun: str = ""
    """The metric's noun, if it is within noise in the latest period."""


_GINI = _Metric("auc", "Gini", "Gini", lambda auc: format_decimal(2 * auc - 1))
_ACCURACY = _Metric("accuracy", "Accuracy", "accuracy", format_rate)
_RATIO = _Metric(
    "observed_over_expected",
    "Observed over expected",
    "observed over expected",
    partial(format_decimal, decimals=2),
)


def _get_flag_rate_metric(context: ReportContext) -> _Metric:
    if not context.has_decision_label:
        return _Metric("flag_rate", "Flag rate", "the flag rate", format_rate)
    cases = f"{context.case.plural} {context.flagged}"
    return _Metric("flag_rate", to_sentence_case(cases), f"the share of {cases}", format_rate)


def build_period_tiles(context: ReportContext) -> list[Tile]:
    """Build the tiles of Gini, PSI, observed over expected and flag rate, where they apply."""
    return [change.tile for change in _list_changes(context)]


def describe_period_tiles(context: ReportContext) -> str:
    """Return the caption of the tiles: the model, and the periods that they compare."""
    model = context.monitored_model
    periods = context.results.list_comparable_periods(model)
    if not periods or model.stability is None:
        return ""
    latest = periods[-1]
    text = f"{context.abbreviate_model_names(model.name)} in {latest.name}"
    text += f", against {periods[-2].name}." if len(periods) > 1 else "."
    text += _describe_pooled_metrics(context)
    if latest.psi is not None and latest.name != model.stability.reference.name:
        text += f" PSI is the shift of the scores from {model.stability.reference.name}."
    if latest.threshold is not None:
        noun = f"The share {context.flagged}" if context.has_decision_label else "The flag rate"
        text += f" {noun} is at a threshold of {format_exact(latest.threshold)}."
    return text


def _describe_pooled_metrics(context: ReportContext) -> str:
    """Return a sentence with a leading space if a tile pools periods, else ""."""
    changes = {
        metric.noun: change
        for metric in (_GINI, _RATIO)
        if (change := _get_change(context, metric.key)) and change.period_count > 1
    }
    if not changes:
        return ""
    change, noun = next(iter(changes.values())), get_period_noun(context)
    return (
        f" One {noun} has too few {context.minority_cases} for {format_list(changes)}, so "
        f"{change.name} is set against the {change.period_count} {noun}s before."
    )


def describe_moved_metrics(
    context: ReportContext, include_stable: bool, previous_sentence: str = ""
) -> str:
    """Return a sentence on the metrics that changed beyond noise, or "".

    If none did and `include_stable` is true, it names those that were compared. The model is
    not named again if `previous_sentence` opens with it.
    """
    changes = _list_changes(context)
    subject = f"For {context.monitored_model.name}, " if len(context.models) > 1 else ""
    since = "Since" if previous_sentence.startswith(subject) else f"{subject}since"
    if clauses := [change.clause for change in changes if change.clause]:
        return f"{since} the period before, {format_list(clauses)}."
    nouns = [change.stable_noun for change in changes if change.stable_noun and include_stable]
    return f"{since} the period before, {format_list(nouns)} stayed within noise." if nouns else ""


def describe_flag_rate_action(context: ReportContext) -> str:
    """Return the action for a large, significant change of the flag rate at the cut-off in use."""
    model, change = context.monitored_model, _get_change(context, "flag_rate")
    is_in_use = model is context.incumbent or model.kind == "label"
    if not is_in_use or change is None or not change.is_significant:
        return ""
    previous_value = change.previous_value or 0
    if abs(change.value - previous_value) < MIN_FLAG_RATE_CHANGE * previous_value:
        return ""
    direction = "rise" if change.value > previous_value else "fall"
    # A finding on the cut-off has its own remedy.
    has_finding = any((x.code, x.model) == ("cutoff", model.name) for x in context.results.findings)
    remedy = "" if model.kind == "label" or has_finding else ", or review the cut-off"
    return (
        f"Confirm that the {direction} in {context.case.plural} {context.flagged}, from "
        f"{format_rate(previous_value)} to {format_rate(change.value)}, is acceptable{remedy}."
    )


def describe_pending_outcomes(context: ReportContext) -> str:
    """Return a sentence that names the periods without mature outcomes, or "" if there is none."""
    names = [
        period.name
        for period in context.results.monitoring.periods
        if not period.is_mature or 0 < period.cases == period.missing_outcomes
    ]
    if not names or context.results.is_drift_report:
        return ""
    if len(names) > 3:
        return f"Outcomes are pending for {len(names)} periods, from {names[0]} to {names[-1]}."
    return f"Outcomes are pending for {format_list(names)}."


def _get_change(context: ReportContext, key: MonitoredMetric) -> MetricChange | None:
    """Return the stored change; for results without any, only the latest value."""
    model = context.monitored_model
    if model.stability and model.stability.changes is not None:
        return model.stability.changes.get(key)
    for period in reversed(context.results.list_comparable_periods(model)):
        if (value := getattr(period, key).value) is not None:
            return MetricChange(name=period.name, value=value)
    return None


def _list_changes(context: ReportContext) -> list[_Change]:
    model = context.monitored_model
    periods = context.results.list_comparable_periods(model)
    if not periods:
        return []
    has_gini = context.is_binary and model.kind != "label"
    changes = [
        _describe_change(context, _GINI if has_gini else _ACCURACY, periods),
        _compare_psi(model, periods),
    ]
    if context.is_binary and model.kind in ("probability", "percent"):
        changes.append(_describe_change(context, _RATIO, periods))
    if periods[-1].flag_rate.value is not None:
        changes.append(_describe_change(context, _get_flag_rate_metric(context), periods))
    return changes


def _describe_change(
    context: ReportContext, metric: _Metric, periods: list[PeriodMetrics]
) -> _Change:
    change = _get_change(context, metric.key)
    if change is None:
        reason = "not assessed" if periods[-1].rows_evaluated else "outcomes pending"
        return _Change(Tile(metric.label, "–", reason))
    value, label = metric.format_value(change.value), metric.label
    is_latest = change.name == periods[-1].name or change.name.endswith(f" to {periods[-1].name}")
    if change.period_count > 1:
        # The short label keeps the tile on one line.
        label = "O/E" if metric is _RATIO else label
        label += f", {change.period_count} {get_period_noun(context)}s"
    elif not is_latest:
        label += f", {change.name}"
    if change.previous_value is None:
        stability = context.monitored_model.stability
        is_recorded = stability is not None and stability.changes is not None
        return _Change(Tile(label, value, "no earlier period" if is_recorded else "not tested"))

    previous_value = metric.format_value(change.previous_value)
    has_risen = change.value > change.previous_value
    text = _describe_direction(value, previous_value, has_risen)
    if change.period_count == 1 and change.previous_name != periods[-2].name:
        text += f" in {change.previous_name}"
    if change.is_significant is None:
        reason = "at another threshold" if change.has_new_threshold else "not tested"
        return _Change(Tile(label, value, f"{text}, {reason}"))
    if not change.is_significant:
        tile = Tile(label, value, f"{text}, within noise")
        return _Change(tile, stable_noun=metric.noun if is_latest else "")
    clause = f"{metric.noun} {'rose' if has_risen else 'fell'} from {previous_value} to {value}"
    if change.name != periods[-1].name:
        clause += f" in {change.name}"
    return _Change(Tile(label, value, f"{text}, beyond noise"), clause)


def _compare_psi(model: ModelResults, periods: list[PeriodMetrics]) -> _Change:
    assert model.stability is not None
    latest, reference = periods[-1], model.stability.reference
    if latest.name == reference.name and not reference.from_baseline:
        return _Change(Tile("PSI", "–", "this is the reference"))
    if latest.psi is None:
        return _Change(Tile("PSI", "–", "not assessed"))
    value, parts = format_decimal(latest.psi), []
    previous = periods[-2] if len(periods) > 1 else None
    if previous and previous.psi is not None and previous.name != reference.name:
        has_risen = latest.psi > previous.psi
        parts.append(_describe_direction(value, format_decimal(previous.psi), has_risen))
    if latest.psi_critical_value is not None:
        is_significant = latest.psi > latest.psi_critical_value
        parts.append("a significant shift" if is_significant else "no significant shift")
    return _Change(Tile("PSI", value, "; ".join(parts)))


def _describe_direction(value: str, previous_value: str, has_risen: bool) -> str:
    if value == previous_value:
        return "unchanged"
    return f"{'up' if has_risen else 'down'} from {previous_value}"
