"""Summarize how a fitted model decides, using only its `Predictor` interface."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from reporter.arrays import FloatArray, IntArray
from reporter.config import TrainingConfig
from reporter.models.boundary import build_decision_boundary
from reporter.models.calibration import get_calibration_method
from reporter.models.fits import ModelFits, ScoredModel
from reporter.models.frames import select_rows
from reporter.models.importance import FeaturePermuter, compute_permutation_row_limit
from reporter.models.introspection import get_library_versions
from reporter.models.predictor import FittedModel, ModelDescription
from reporter.models.preprocessing import TermName, list_step_codes, parse_term_name
from reporter.models.screening import RowSketch
from reporter.models.split import DataSplit
from reporter.predictions import ModelOutput, Role, Targets
from reporter.records import Estimate
from reporter.results.base import Omission
from reporter.results.models import Coefficient, FitSummary, PermutationImportance
from reporter.stats.auc import compute_aucs, compute_roc_counts
from reporter.stats.decision_metrics import compute_accuracy, compute_confusion_table

if TYPE_CHECKING:
    from reporter.models.estimator_spec import EstimatorSpec

T = TypeVar("T")
RoleName: TypeAlias = Literal["evaluation", "tuning"]

MAX_TERM_COUNT_ROWS = 20_000
"""A term's cases are counted on at most this many rows, which can only undercount them."""
MAX_LOG_ODDS = 700
"""`math.exp` overflows slightly above this value."""
_OUTCOME_TOPICS = ("importance", "boundary")
"""The parts of a summary that a drift report lacks."""
_ROLE_BY_NAME: dict[RoleName, Role] = {"evaluation": Role.EVALUATION, "tuning": Role.TUNING}


@dataclass(frozen=True, eq=False)
class ModelInspector:
    """Builds the `FitSummary` of a model. `frame` and `targets` cover all rows of the dataset."""

    frame: pd.DataFrame
    targets: Targets
    classes: tuple[str, ...]
    data_split: DataSplit
    config: TrainingConfig

    def inspect_model(
        self, fits: ModelFits, spec: "EstimatorSpec | None", output: ModelOutput
    ) -> ScoredModel:
        """Return `output` with the summary, and an omission for each part that the model failed on.

        `spec` is None for a loaded model, which is inspected on the evaluation rows instead of the
        training rows.
        """
        model, data_split = fits.final_model, self.data_split
        indices = data_split.training_indices if spec else data_split.evaluation_indices
        has_outcomes = len(data_split.evaluation_indices) > 0
        if not len(indices):
            indices = np.flatnonzero(data_split.roles == Role.PENDING)
        frame = select_rows(self.frame, indices)[list(model.predictor.features)]
        targets = self.targets[indices]
        description = model.predictor.describe_model()
        support_indices = description.support_indices
        omissions = []

        def compute_or_omit(topic: str, compute: Callable[[], T]) -> T | None:
            if topic in _OUTCOME_TOPICS and not has_outcomes:
                return None
            try:
                return compute()
            except Exception:  # A user's model may reject the synthetic inputs.
                omissions.append(Omission(topic=topic, model=model.name, reason="model_failed"))
                return None

        importances, importance_row_count = compute_or_omit(
            "importance", lambda: self._compute_importances(fits, description)
        ) or ([], 0)
        measured_names = {importance.feature for importance in importances}
        unmeasured_names = (
            [x for x in frame.columns if x not in measured_names] if importances else []
        )
        coefficients = compute_or_omit(
            "coefficients", lambda: build_coefficients(model, frame, self.classes)
        )
        unseen_counts = training_performance = None
        if spec is None:
            unseen_counts = compute_or_omit(
                "unseen_categories", lambda: _count_unseen_categories(model, frame)
            )
        else:
            training_performance = compute_or_omit(
                "training_performance", lambda: self._estimate_performance(model, frame, targets)
            )
        boundary = compute_or_omit(
            "boundary",
            lambda: build_decision_boundary(
                model,
                frame,
                targets.outcomes,
                self.classes,
                [*(importance.feature for importance in importances), *unmeasured_names],
                includes_points=self.config.show_points,
                # A loaded model's support indices refer to rows of another dataset.
                support_indices=support_indices if spec else None,
            ),
        )
        summary = FitSummary(
            origin="trained" if spec else "loaded",
            estimator=description.estimator_name,
            parameters=description.parameters,
            preprocessing=self._list_preprocessing_steps(description, spec, frame),
            approximation=spec.choose_approximation(len(indices)) if spec else None,
            search=fits.search or description.search,
            calibration_method=get_calibration_method(model.predictor),
            converged=fits.converged,
            fast_tuning=data_split.fast_tuning,
            support_vectors=None if support_indices is None else len(support_indices),
            sha256=model.sha256,
            allows_sparse_input=spec is not None and spec.supports_sparse_input,
            wrappers=description.wrappers,
            wrapper_parameters=description.wrapper_parameters,
            transformers=description.transformers,
            members=description.members,
            properties=description.properties,
            saved_with=description.saved_with,
            libraries=get_library_versions([description.package, *description.other_packages]),
            measure="accuracy" if model.predictor.kind == "label" else "auc",
            training_performance=training_performance,
            unseen_categories=unseen_counts or {},
            training_overlap={} if spec else self._estimate_training_overlap(model),
            importance_rows=importance_row_count,
            importances=importances,
            unmeasured_features=unmeasured_names,
            coefficients=coefficients or [],
            boundary=boundary,
        )
        output = replace(output, user_cutoff=model.get_cutoff(self.classes))
        scored = ScoredModel(model, output, summary, omissions)
        return replace(scored, fits=fits, frame=self.frame) if self.config.robustness else scored

    def _compute_importances(
        self, fits: ModelFits, description: ModelDescription
    ) -> tuple[list[PermutationImportance], int]:
        """Return the importances on a subsample of the evaluation rows, and its size."""
        model, seed = fits.final_model, self.config.seed
        features = list(model.predictor.features)
        evaluation_indices = self.data_split.evaluation_indices
        row_limit = compute_permutation_row_limit(description, len(features))
        subsample, weights = subsample_by_class(self.targets[evaluation_indices], row_limit, seed)
        indices = evaluation_indices[subsample]
        folds = self.data_split.folds[indices]
        permuter = FeaturePermuter(
            lambda rows, row_indices: fits.compute_output(rows, folds[row_indices], self.classes),
            # The copy consolidates the columns, which makes each call of the model faster.
            self.frame.iloc[indices][features].copy(),
            Targets(self.targets.outcomes[indices], sampling_weights=weights),
            seed,
            is_thread_safe=description.is_thread_safe,
        )
        return permuter.compute_importances(permuter.select_features()), len(indices)

    def _estimate_performance(
        self, model: FittedModel, frame: pd.DataFrame, targets: Targets
    ) -> Estimate:
        output, class_count = model.compute_output(frame, self.classes), len(self.classes)
        if output.kind == "label":
            return compute_accuracy(compute_confusion_table(output, targets, class_count, None))
        aucs = compute_aucs(targets, class_count, [compute_roc_counts(output, targets)])
        return aucs.estimate_auc(0)

    def _estimate_training_overlap(self, model: FittedModel) -> dict[RoleName, float]:
        if model.training_row_hashes is None:
            return {}
        sketch = RowSketch(model.training_row_hashes)
        frame = self.frame[list(model.predictor.features)]
        return {
            name: sketch.estimate_overlap(frame[has_role], self.config.seed)
            for name, role in _ROLE_BY_NAME.items()
            if (has_role := self.data_split.roles == role).any()
        }

    def _list_preprocessing_steps(
        self, description: ModelDescription, spec: "EstimatorSpec | None", frame: pd.DataFrame
    ) -> list[str]:
        """Return the codes of the built-in steps, or the class names of the user's steps."""
        if spec is None or spec.includes_preprocessing:
            steps = list(description.preprocessing_steps)
        else:
            steps = list_step_codes(frame, scales_features=not self.config.no_scale)
        if spec and spec.class_weight:
            steps.append("class_weighted_votes")
        if spec and self.config.sample_weight and not spec.supports_sample_weight:
            steps.append("ignores_weights")
        return steps


def _count_unseen_categories(model: FittedModel, frame: pd.DataFrame) -> dict[str, int]:
    return {name: len(values) for name, values in model.find_unseen_categories(frame).items()}


def subsample_by_class(
    targets: Targets, max_row_count: int, seed: int
) -> tuple[IntArray, FloatArray]:
    """Return at most `max_row_count` shuffled indices, and weights that restore the class balance.

    Small classes are included whole, since they limit the precision of every estimate.
    """
    rng = np.random.default_rng(seed)
    class_sizes = np.bincount(targets.outcomes)
    class_indices = np.flatnonzero(class_sizes)
    quota = len(targets) if len(targets) <= max_row_count else max_row_count // len(class_indices)
    indices_by_class = [
        rng.permutation(np.flatnonzero(targets.outcomes == class_index))[:quota]
        for class_index in class_indices
    ]
    indices = rng.permutation(np.concatenate(indices_by_class))
    weights = np.maximum(class_sizes / quota, 1)[targets.outcomes[indices]]
    return indices, weights if targets.weights is None else weights * targets.weights[indices]


def build_coefficients(
    model: FittedModel, frame: pd.DataFrame, classes: tuple[str, ...]
) -> list[Coefficient]:
    """Return a linear model's coefficients, largest in magnitude first; none for other models.

    With two classes, a positive coefficient increases the score of the positive class.
    """
    stride = math.ceil(len(frame) / MAX_TERM_COUNT_ROWS)
    terms = model.predictor.get_linear_terms(frame.iloc[::stride])
    if terms is None:
        return []
    weights, labels = terms.weights, model.labels
    if len(weights) == 1:
        sign = 1 if model.match_classes(classes)[1] == 1 else -1
        weights, labels = sign * weights, ("",)
    typed_features = list(model.feature_kinds or ())
    names = [
        parse_term_name(name, typed_features) if typed_features else TermName(name)
        for name in terms.names
    ]
    coefficients = [
        Coefficient(
            term=name.feature,
            category=name.category,
            indicator=name.indicator,
            case_count=case_count,
            label=label or None,
            value=value,
            odds_ratio=math.exp(value) if terms.is_log_odds and abs(value) < MAX_LOG_ODDS else None,
        )
        for label, values in zip(labels, weights.tolist(), strict=True)
        for name, case_count, value in zip(names, terms.case_counts.tolist(), values, strict=True)
    ]
    return sorted(coefficients, key=lambda coefficient: -abs(coefficient.value))
