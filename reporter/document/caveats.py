"""The results in the report's body that qualify a conclusion drawn from the AUC."""

from reporter.document.context import ReportContext
from reporter.document.formatting import format_amount
from reporter.results.comparisons import Recommendation


def describe_auc_caveats(context: ReportContext, recommendation: Recommendation) -> list[str]:
    """Return a sentence for each result that does not support a choice by the pooled AUC."""
    if recommendation.criterion != "auc" or recommendation.action not in ("select", "replace"):
        return []
    describers = (_describe_period_aucs, _describe_swap_set, _describe_accuracy)
    return [text for describe in describers if (text := describe(context, recommendation))]


def describe_missed_classes(context: ReportContext) -> list[str]:
    """Return a sentence if the primary model, which has scores, identifies no case of a class."""
    model = context.primary_model
    if context.is_binary or model.kind == "label" or model.at_cutoff is None:
        return []
    reports = model.at_cutoff.per_class
    if not (missed_count := sum(report.recall.value == 0 for report in reports)):
        return []
    return [
        f"Before its predicted classes are used, note that {model.name} never identifies "
        f"{missed_count} of the {len(reports)} classes."
    ]


def leads_only_when_pooled(context: ReportContext, leader: str, rival: str) -> bool:
    """Return whether there are several periods, and in none does `leader` lead by the margin."""
    leader_aucs, rival_aucs = (
        {
            period.name: period.auc.value
            for period in context.results.model(name).periods
            if period.auc.value is not None and not period.from_baseline
        }
        for name in (leader, rival)
    )
    differences = [leader_aucs[name] - rival_aucs[name] for name in leader_aucs.keys() & rival_aucs]
    return len(differences) > 1 and max(differences) < context.results.setup.margin


def _describe_period_aucs(context: ReportContext, recommendation: Recommendation) -> str:
    candidate, rival = recommendation.candidate, recommendation.rival
    if not leads_only_when_pooled(context, candidate, rival):
        return ""
    return (
        f"Within each period, {rival} ranks as well as {candidate}: the lead arises only when the "
        "periods are pooled."
    )


def _describe_swap_set(context: ReportContext, recommendation: Recommendation) -> str:
    swap = next(
        (x for x in context.results.swaps if x.challenger == recommendation.candidate), None
    )
    if swap is None or swap.swapped_in.events > swap.swapped_out.events:
        return ""
    caught, champion_caught = (
        format_amount(swap.both.events + group.events)
        for group in (swap.swapped_in, swap.swapped_out)
    )
    comparison = "no more" if caught == champion_caught else "fewer"
    return (
        f"At the champion’s flag rate, {swap.challenger} catches {comparison} ({caught} against "
        f"{champion_caught})."
    )


def _describe_accuracy(context: ReportContext, recommendation: Recommendation) -> str:
    """With many classes no threshold is tuned, so the accuracy is that of the decisions in use."""
    pair = context.results.get_comparison(recommendation.candidate, recommendation.rival)
    test = None if context.is_binary or pair is None else pair.at_cutoff
    if pair is None or test is None or pair.test == "mcnemar":
        return ""
    is_ahead = (test.only_a_right > test.only_b_right) == (pair.a == recommendation.candidate)
    if is_ahead and test.accuracy_difference.is_significantly_different(0):
        return ""
    return f"That is on macro AUC; it is not shown to be more accurate than {recommendation.rival}."
