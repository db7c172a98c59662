"""The `Predictor` for LightGBM's model files, boosters and classifiers."""

import io
import re
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from reporter.extras import require_extra
from reporter.models import boosters
from reporter.models.introspection import is_fitted
from reporter.models.lightgbm_categories import CategoryMatcher
from reporter.models.lightgbm_text import ModelText, parse_model_text, validate_model_text
from reporter.models.predictor import FittedModel, ModelDescription, ModelFile

_KIND_BY_OBJECTIVE: dict[str, Literal["probability", "margin"]] = {
    "binary": "probability",
    "cross_entropy": "probability",
    "multiclass": "probability",
    # Its outputs do not sum to 1.
    "multiclassova": "margin",
    # Its output can exceed 1.
    "cross_entropy_lambda": "margin",
    "custom": "margin",
}
_RANKING_OBJECTIVES = ("lambdarank", "rank_xendcg")
_MODEL_TYPE_BY_METRIC = {"l2": "regressor", "ndcg": "ranker"}
"""The default metrics of `LGBMRegressor` and `LGBMRanker`, also under a custom objective."""
_PARAMETER_DEFAULTS = {
    "boosting": "gbdt",
    "data_sample_strategy": "bagging",
    "num_iterations": "100",
    "learning_rate": "0.1",
    "num_leaves": "31",
    "max_depth": "-1",
    "min_data_in_leaf": "20",
    "min_sum_hessian_in_leaf": "0.001",
    "min_gain_to_split": "0",
    "bagging_fraction": "1",
    "bagging_freq": "0",
    "feature_fraction": "1",
    "feature_fraction_bynode": "1",
    "extra_trees": "0",
    "early_stopping_round": "0",
    "lambda_l1": "0",
    "lambda_l2": "0",
    "monotone_constraints": "",
    "interaction_constraints": "",
    "linear_tree": "0",
    "max_bin": "255",
    "use_missing": "1",
    "zero_as_missing": "0",
    "is_unbalance": "0",
    "scale_pos_weight": "1",
    "sigmoid": "1",
}
"""The parameters to report. A file lists over 100, including thread counts and local paths."""


@dataclass(frozen=True, kw_only=True)
class LightGBMPredictor(boosters.BoosterPredictor):
    """A LightGBM classifier, up to its best iteration."""

    booster: Any
    category_matcher: CategoryMatcher

    def predict_outputs(self, frame: pd.DataFrame) -> Any:
        """Return the probabilities or the raw scores."""
        matcher = self.category_matcher
        matrices = boosters.iter_matrices(
            frame,
            self.features,
            matcher.match_columns(frame),
            matcher.declared_features,
            np.float64,
        )
        uses_margin = self.kind == "margin"
        return np.concatenate([self.booster.predict(x, raw_score=uses_margin) for x in matrices])

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the stored category lists."""
        return dict(self.category_matcher.get_categories())


def is_lightgbm_file(content: bytes) -> bool:
    """Return whether `content` starts like a LightGBM model."""
    return re.match(rb"tree\r?\nversion=", content) is not None


def is_lightgbm_object(source: object) -> bool:
    """Return whether `source` is a `Booster` or a fitted estimator of LightGBM."""
    return boosters.is_library_object(source, "lightgbm", ["Booster"]) or (
        boosters.is_library_object(source, "lightgbm", ["LGBMModel"]) and is_fitted(source)
    )


def load_lightgbm_model(file: ModelFile) -> FittedModel:
    """Load a file that `save_model` wrote."""
    with require_extra("lightgbm", "Loading a LightGBM model"):
        import lightgbm

    with boosters.report_damaged_file(file.file_name, "LightGBM"):
        text = file.content.decode().replace("\r\n", "\n")
        model_text = parse_model_text(text)
        validate_model_text(model_text)
        # With tree_sizes, LightGBM parses in threads, where an error aborts the process.
        text = re.sub(r"\ntree_sizes=.*", "", text, count=1)
        # LightGBM prints a line for each parameter from another version.
        with redirect_stdout(io.StringIO()):
            booster = lightgbm.Booster(model_str=text)
        predictor = _build_predictor(booster, model_text, file.model_name, file.features)
    return FittedModel(file.model_name, predictor)


def create_lightgbm_predictor(
    source: Any, name: str, features: tuple[str, ...]
) -> LightGBMPredictor:
    """Wrap a `Booster` or a fitted estimator. `features` names its inputs if it does not."""
    booster = getattr(source, "booster_", source)
    if booster is not source and not hasattr(source, "predict_proba"):
        raise boosters.make_objective_error(name, f"an {type(source).__name__}")
    model_text = parse_model_text(booster.model_to_string())
    predictor = _build_predictor(booster, model_text, name, features)
    if booster is source:
        return predictor
    return replace(
        predictor,
        estimator=source,
        labels=boosters.list_labels(source, len(predictor.labels)),
        description=boosters.describe_classifier(predictor.description, source),
    )


def _build_predictor(
    booster: Any, model_text: ModelText, name: str, configured_features: tuple[str, ...]
) -> LightGBMPredictor:
    header, parameters = model_text.header, model_text.parameters
    objective = _read_objective(model_text, name)
    features = boosters.resolve_features(
        booster.feature_name(), booster.num_feature(), name, configured_features
    )
    feature_infos = dict(zip(features, header["feature_infos"].split(), strict=True))
    declared_indices = parameters.get("categorical_feature", "").split(",")
    declared_features = [
        feature
        for index, (feature, info) in enumerate(feature_infos.items())
        if (str(index) in declared_indices if info == "none" else not info.startswith("["))
    ]
    properties = {"objective": objective, "trees": str(booster.num_trees())}
    if booster.best_iteration > 0:
        properties["best_iteration"] = str(booster.best_iteration)
    if not model_text.trailer:
        properties |= boosters.warn_of_category_codes(name, declared_features)
    changed_parameters = {
        key: value
        for key, value in parameters.items()
        if value != _PARAMETER_DEFAULTS.get(key, value)
    }
    return LightGBMPredictor(
        name=name,
        estimator=booster,
        labels=boosters.list_labels(None, max(int(header["num_class"]), 2)),
        features=features,
        kind=_KIND_BY_OBJECTIVE[objective],
        description=ModelDescription(
            "Booster",
            "lightgbm",
            changed_parameters,
            properties=properties | {"format_version": header["version"]},
        ),
        booster=booster,
        category_matcher=CategoryMatcher(
            booster.pandas_categorical or [], feature_infos, declared_features
        ),
    )


def _read_objective(model_text: ModelText, name: str) -> str:
    """Return the objective, or raise `ModelError` if it is not one for classification."""
    objective = model_text.header.get("objective", "custom").partition(" ")[0]
    model_type = None
    if objective == "custom":
        model_type = _MODEL_TYPE_BY_METRIC.get(model_text.parameters.get("metric", ""))
    elif objective not in _KIND_BY_OBJECTIVE:
        model_type = "ranker" if objective in _RANKING_OBJECTIVES else "regressor"
    if model_type:
        raise boosters.make_objective_error(
            name, f"a LightGBM {model_type} (objective {objective})"
        )
    return objective
