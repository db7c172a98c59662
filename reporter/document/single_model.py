"""The headline and the evidence of a report on one model."""

from reporter.document.comparisons import get_auc_label
from reporter.document.context import ReportContext
from reporter.document.formatting import format_estimate, format_percent


def has_skill(context: ReportContext) -> bool:
    """Return whether the AUC is significantly above 0.5, and has no `low_auc` finding."""
    auc = context.primary_model.auc
    is_weak = any((x.code, x.scope) == ("low_auc", "overall") for x in context.results.findings)
    return auc.is_significantly_different(0.5) and (auc.value or 0) > 0.5 and not is_weak


def format_no_skill_headline(context: ReportContext, subject: str) -> str:
    """Format the statement that `subject` is not shown to beat chance."""
    return f"The {context.row_count_text} do not show that {subject} does better than chance."


def describe_single_model(context: ReportContext) -> tuple[str, str]:
    """Return the headline and the evidence for a report without a comparison."""
    model, results, cases = context.primary_model, context.results, context.case.plural
    auc = model.auc
    if auc.value is None:
        assert model.at_cutoff is not None
        accuracy, majority_rate = model.at_cutoff.accuracy, max(results.data.class_proportions)
        return (
            f"{model.name} gives {format_percent(accuracy.value)} of {cases} their own class.",
            f"The 95% interval is {format_percent(accuracy.low)} to "
            f"{format_percent(accuracy.high)}; always guessing the largest class would get "
            f"{format_percent(majority_rate)}.",
        )

    evidence = f"Its {get_auc_label(context)} is {format_estimate(auc)}; guessing gives 0.5."
    if not auc.is_significantly_different(0.5):
        return format_no_skill_headline(context, model.name), evidence
    if auc.value < 0.5:
        return f"{model.name} ranks {cases} the wrong way round.", evidence
    if not has_skill(context):
        return f"{model.name} ranks {cases} little better than chance.", evidence

    if results.is_leakage_suspected(model.name):
        return f"{model.name} is suspected of leakage, which would inflate these figures.", evidence
    if not context.is_binary:
        classes = f"the {len(results.data.classes)} classes apart"
        return f"{model.name} tells {classes} better than chance.", evidence
    classes = f"{context.positive.plural} from {context.negative.plural}"
    return f"{model.name} tells {classes} better than chance.", (
        f"Given one of each, it puts them in the right order {format_percent(auc.value, 0)} of "
        f"the time (AUC {format_estimate(auc)}); guessing gives 50%."
    )
