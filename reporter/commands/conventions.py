"""The column names that modelling tools give to their outputs, and names that suggest a role."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

OutputRole: TypeAlias = Literal["predicted", "score", "confidence", "auxiliary"]


class Convention(NamedTuple):
    """One tool's column names, as regular expressions. `{target}` is the target's name.

    A column for each class, such as P_BAD1, p1, .pred_yes or P (y=yes), and a column of vectors
    need no entry: they are recognised by the class labels and by their sums.
    """

    tool: str
    predicted: str
    """The predicted label. The convention applies only if a column matches it."""
    target: str = ""
    score: str = ""
    """The probability of one of two classes."""
    confidence: str = ""
    """The probability of the predicted label."""
    auxiliary: str = ""
    """Other outputs, which repeat or transform those above."""
    required: str = ".*"
    """A further column that must exist, if `predicted` could match by coincidence."""


CONVENTIONS = (
    Convention(
        "SAS",
        "(?i)[IU]_{target}",
        auxiliary="(?i)F_{target}|[QRV]_{target}.*|_WARN_",
        required="(?i)P_{target}.+",
    ),
    Convention(
        "SAS Enterprise Miner",
        "EM_CLASSIFICATION",
        score="EM_EVENTPROBABILITY",
        confidence="EM_PROBABILITY",
        auxiliary="EM_(?!CLASSTARGET).*",
    ),
    Convention("H2O", "predict"),
    Convention("Spark", "prediction", target="label|indexedLabel", auxiliary="rawPrediction"),
    Convention("tidymodels", r"\.pred_class", auxiliary=r"\.(row|config)"),
    Convention(
        "KNIME", r"Prediction \({target}\)", confidence=r"Prediction \({target}\) \(Confidence\)"
    ),
    Convention("Azure ML", "Scored Labels", score="Scored Probabilities"),
    Convention("ML.NET", "PredictedLabel", target="Label", score="Probability", auxiliary="Score"),
    Convention("NannyML", "y_pred", target="y_true", score="y_pred_proba"),
    Convention("PyCaret", "prediction_label", confidence="prediction_score"),
)
PYCARET_2 = Convention("PyCaret 2", "Label", confidence="Score")
"""Elsewhere, Label is the target, so this convention also requires evidence from the values."""

_TARGET_NAME_PATTERN = r"y|obs|actuals?|truth|target|outcome|label|(y )?true( .*)?|.* truth"
_TARGET_WORD_PATTERN = (
    r"^(class|status)$|\b(target|outcome|label|actual|bad|event|(default|fraud|churn)\w*)\b"
)
_HISTORY_WORD_PATTERN = r"\b(prev|previous|prior|past|history)\b"
_PREDICTION_WORD_PATTERN = r"\b(y?pred|predict|predicted|predictions?|y ?hat)\b"
_OUTPUT_WORD_PATTERN = r"^scores?$|\b(pd|prob|proba|probabilit\w+|model|champion|challenger)\b"
_SCORE_WORD_PATTERN = r"score|\bpoints\b"
_ID_WORD_PATTERN = r"\b(id|uuid|guid|identifier|key)\b|^(row ?(names?|number)?|index|unnamed 0)$"
_COUNT_NAME_PATTERN = r"n|count|cases|freq|frequency"
_PERIOD_WORD_PATTERN = r"month|period|quarter|date|vintage|year|timestamp"


class ExportColumns(NamedTuple):
    """The columns that conventions identify."""

    roles: dict[str, OutputRole]
    targets: list[str]
    predicted_columns: dict[str, str]
    """The column of predicted labels that belongs to each score or confidence column."""


def match_conventions(names: list[str], conventions: Iterable[Convention]) -> ExportColumns:
    """Return the roles that `conventions` give to the column `names`."""
    export = ExportColumns({}, [], {})
    for convention in conventions:
        for target in names if "{target}" in convention.predicted else [""]:
            predicted_names = _filter_names(names, convention.predicted, target)
            if predicted_names and _filter_names(names, convention.required, target):
                export.targets.extend(
                    [target] if target else _filter_names(names, convention.target, target)
                )
                _assign_roles(export, names, convention, target, predicted_names[0])
    return export


def _assign_roles(
    export: ExportColumns, names: list[str], convention: Convention, target: str, predicted: str
) -> None:
    patterns: dict[OutputRole, str] = {
        "predicted": convention.predicted,
        "score": convention.score,
        "confidence": convention.confidence,
        "auxiliary": convention.auxiliary,
    }
    for role, pattern in patterns.items():
        for name in _filter_names(names, pattern, target):
            export.roles.setdefault(name, role)
            export.predicted_columns.setdefault(name, predicted)


def _filter_names(names: list[str], pattern: str, target: str) -> list[str]:
    if not pattern:
        return []
    compiled = re.compile(pattern.replace("{target}", re.escape(target)))
    return list(filter(compiled.fullmatch, names))


def _split_words(name: str) -> str:
    """Return `name` as lower-case words, so that loanID2 and loan_id_2 both give "loan id 2"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|[\W_]", " ", name)
    return " ".join(spaced.lower().split())


def _has_word(name: str, pattern: str) -> bool:
    return re.search(pattern, _split_words(name)) is not None


def rate_target_name(name: str) -> int:
    """Return 2 if `name` means the target, 1 if it has a word such as "default", and else 0."""
    if re.fullmatch(_TARGET_NAME_PATTERN, _split_words(name)):
        return 2
    return int(_has_word(name, _TARGET_WORD_PATTERN) and not _has_word(name, _HISTORY_WORD_PATTERN))


def has_prediction_name(name: str) -> bool:
    """Return whether `name` has a word such as "predicted"."""
    return _has_word(name, _PREDICTION_WORD_PATTERN)


def has_output_name(name: str) -> bool:
    """Return whether `name` denotes a model's output, as "pd" does and "credit_score" need not."""
    return has_prediction_name(name) or _has_word(name, _OUTPUT_WORD_PATTERN)


def has_score_name(name: str) -> bool:
    """Return whether `name` denotes a score, which may also be a model's input."""
    return has_output_name(name) or _has_word(name, _SCORE_WORD_PATTERN)


def has_id_name(name: str) -> bool:
    """Return whether `name` denotes an identifier or a row number."""
    return _has_word(name, _ID_WORD_PATTERN)


def has_count_name(name: str) -> bool:
    """Return whether `name` denotes the number of cases in a row."""
    return re.fullmatch(_COUNT_NAME_PATTERN, _split_words(name)) is not None


def has_period_name(name: str) -> bool:
    """Return whether `name` denotes a date or a period."""
    return _has_word(name, _PERIOD_WORD_PATTERN)
