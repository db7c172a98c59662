"""The `Predictor` for XGBoost's model files, boosters and classifiers."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from reporter.exceptions import ModelError, quote_value
from reporter.extras import require_extra
from reporter.models import boosters
from reporter.models.introspection import is_fitted
from reporter.models.predictor import FittedModel, ModelDescription, ModelFile
from reporter.models.ubjson import parse_ubjson

_KIND_BY_OBJECTIVE: dict[str, Literal["probability", "margin"]] = {
    "binary:logistic": "probability",
    "reg:logistic": "probability",
    "multi:softprob": "probability",
    "multi:softmax": "probability",
    "binary:logitraw": "margin",
    "binary:hinge": "margin",
}


@dataclass(frozen=True)
class _NonAsciiCategories:
    """A stored category list with characters outside ASCII, which may be corrupt.

    For a pandas frame, XGBoost 3.1 and 3.2 count `offsets` in characters instead of bytes, and so
    cut off the end of `content`.
    """

    offsets: list[int]
    content: bytes

    def recover_categories(self, column: pd.Series) -> Sequence[object]:
        """Return the list, from the dtype of `column` if XGBoost would store that as this one."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = list(map(str, column.cat.categories))
            offsets = list(accumulate(map(len, categories), initial=0))
            if offsets == self.offsets and "".join(categories).encode().startswith(self.content):
                return categories
        categories = _split_strings(self.content, self.offsets)
        if column.dropna().isin(categories).all():
            return categories
        raise ModelError(
            f"XGBoost did not store the categories of {quote_value(column.name)} completely, "
            "because they contain characters outside ASCII, and the column has other categories.",
            "Pass a data frame with the categorical dtype of the training data, or train the "
            "model on ASCII category names.",
        )


@dataclass(frozen=True, kw_only=True)
class XGBoostPredictor(boosters.BoosterPredictor):
    """An XGBoost classifier, up to its best iteration."""

    booster: Any
    objective: str
    is_linear: bool
    iteration_count: int
    """The number of iterations to use; 0 for all."""
    categories: dict[str, Sequence[object]]
    non_ascii_categories: dict[str, _NonAsciiCategories]
    code_features: list[str]
    """The categorical features whose categories the model does not store."""
    missing_value: float = np.nan

    def predict_outputs(self, frame: pd.DataFrame) -> Any:
        """Return the probabilities or the margins."""
        categories = self.categories | {
            name: stored.recover_categories(frame[name])
            for name, stored in self.non_ascii_categories.items()
        }
        matrices = boosters.iter_matrices(
            frame, self.features, categories, self.code_features, np.float32
        )
        return np.concatenate([self._predict_matrix(matrix) for matrix in matrices])

    def _predict_matrix(self, matrix: Any) -> Any:
        import xgboost

        # The default output of multi:softmax is the class index.
        is_softmax = self.objective == "multi:softmax"
        uses_margin = is_softmax or self.kind == "margin"
        if self.is_linear:
            data = xgboost.DMatrix(matrix, missing=self.missing_value)
            outputs = self.booster.predict(data, output_margin=uses_margin, validate_features=False)
        else:
            outputs = self.booster.inplace_predict(
                matrix,
                iteration_range=(0, self.iteration_count),
                predict_type="margin" if uses_margin else "value",
                missing=self.missing_value,
                validate_features=False,
            )
        return softmax(outputs, axis=1) if is_softmax else outputs

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the stored category lists; None for one that may be corrupt."""
        return {**self.categories, **dict.fromkeys(self.non_ascii_categories)}


def is_xgboost_file(content: bytes) -> bool:
    """Return whether `content` starts like an XGBoost model in JSON or UBJSON."""
    return re.match(rb'\s*\{\s*"learner"|\{L\x00{7}\x07learner', content) is not None


def is_xgboost_object(source: object) -> bool:
    """Return whether `source` is a `Booster` or a fitted estimator of XGBoost."""
    return boosters.is_library_object(source, "xgboost", ["Booster"]) or (
        boosters.is_library_object(source, "xgboost", ["XGBModel"]) and is_fitted(source)
    )


def load_xgboost_model(file: ModelFile) -> FittedModel:
    """Load a file that `save_model` wrote as JSON or UBJSON."""
    with require_extra("xgboost", "Loading an XGBoost model"):
        import xgboost

    with boosters.report_damaged_file(file.file_name, "XGBoost"):
        is_binary = file.content.startswith(b"{L")
        document = parse_ubjson(file.content) if is_binary else json.loads(file.content)
        learner = document["learner"]
        _validate_objective(learner, file.model_name)
        _validate_trees(learner)
        try:
            with xgboost.config_context(verbosity=0):
                booster = xgboost.Booster(model_file=bytearray(file.content.lstrip()))
                booster.num_features()  # Runs the checks that XGBoost defers.
        except xgboost.core.XGBoostError as error:
            # The message starts with the time and a source location.
            raise ValueError(re.sub(r"^\[[\d:]+\] \S+ ", "", str(error))) from error
        predictor = _build_predictor(booster, learner, file.model_name, file.features)
        saved_with = f"xgboost {'.'.join(map(str, document['version']))}"
    description = replace(predictor.description, saved_with=saved_with)
    return FittedModel(file.model_name, replace(predictor, description=description))


def create_xgboost_predictor(source: Any, name: str, features: tuple[str, ...]) -> XGBoostPredictor:
    """Wrap a `Booster` or a fitted estimator. `features` names its inputs if it does not."""
    is_wrapper = hasattr(source, "get_booster")
    if is_wrapper and not hasattr(source, "predict_proba"):
        raise boosters.make_objective_error(name, f"an {type(source).__name__}")
    booster = source.get_booster() if is_wrapper else source
    try:
        learner = _export_learner(booster)
    except ValueError as error:
        raise ModelError(
            f"{name} is an XGBoost Booster without a model.", "Train it, or call load_model."
        ) from error
    _validate_objective(learner, name)
    predictor = _build_predictor(booster, learner, name, features)
    if not is_wrapper:
        return predictor
    return replace(
        predictor,
        estimator=source,
        labels=boosters.list_labels(source, len(predictor.labels)),
        description=boosters.describe_classifier(predictor.description, source),
        missing_value=np.nan if source.missing is None else source.missing,
    )


def find_xgboost_categories(
    booster: Any, features: Sequence[str]
) -> dict[str, Sequence[object] | None]:
    """Return the category lists of `booster` by feature; None for one that may be corrupt."""
    categories, non_ascii_categories = _read_categories(_export_learner(booster), features)
    return {**categories, **dict.fromkeys(non_ascii_categories)}


def _export_learner(booster: Any) -> Any:
    return parse_ubjson(bytes(booster.save_raw("ubj")))["learner"]


def _build_predictor(
    booster: Any, learner: Mapping[str, Any], name: str, configured_features: tuple[str, ...]
) -> XGBoostPredictor:
    features = boosters.resolve_features(
        booster.feature_names or (), booster.num_features(), name, configured_features
    )
    categories, non_ascii_categories = _read_categories(learner, features)
    code_features = [
        feature
        for feature, feature_type in zip(features, booster.feature_types or (), strict=False)
        if feature_type == "c" and feature not in categories and feature not in non_ascii_categories
    ]
    objective, booster_type = learner["objective"]["name"], learner["gradient_booster"]["name"]
    properties = {"objective": objective, "booster": booster_type}
    iteration_count = 0
    if booster_type != "gblinear":
        properties["trees"] = str(len(_get_ensemble(learner)["trees"]))
        if (best_iteration := booster.attr("best_iteration")) is not None:
            # A slice of a booster can keep the attribute of the whole.
            iteration_count = min(int(best_iteration) + 1, booster.num_boosted_rounds())
            properties["best_iteration"] = best_iteration
    properties |= boosters.warn_of_category_codes(name, code_features)
    # A model stores only the parameters of its objective.
    parameters = learner["objective"].get("reg_loss_param", {})
    return XGBoostPredictor(
        name=name,
        estimator=booster,
        labels=boosters.list_labels(None, max(int(learner["learner_model_param"]["num_class"]), 2)),
        features=features,
        kind=_KIND_BY_OBJECTIVE[objective],
        description=ModelDescription(
            "Booster",
            "xgboost",
            {key: value for key, value in parameters.items() if value != "1"},
            properties=properties,
        ),
        booster=booster,
        objective=objective,
        is_linear=booster_type == "gblinear",
        iteration_count=iteration_count,
        categories=categories,
        non_ascii_categories=non_ascii_categories,
        code_features=code_features,
    )


def _validate_objective(learner: Mapping[str, Any], name: str) -> None:
    objective = learner["objective"]["name"]
    metadata = json.loads(learner.get("attributes", {}).get("scikit_learn", "{}"))
    if objective not in _KIND_BY_OBJECTIVE or metadata.get("_estimator_type") == "regressor":
        model_type = "ranker" if objective.startswith("rank:") else "regressor"
        remedy = ""
        if objective == "reg:squarederror":  # Also stored after training with a custom objective.
            remedy = (
                'If it has a custom objective, call set_param("objective", "binary:logitraw"). '
            )
        raise boosters.make_objective_error(
            name, f"an XGBoost {model_type} (objective {objective})", remedy
        )
    parameters = learner["learner_model_param"]
    if int(parameters.get("num_target", 1)) > 1 and not objective.startswith("multi:"):
        raise boosters.make_objective_error(name, "a multi-label XGBoost model")


def _get_ensemble(learner: Mapping[str, Any]) -> Any:
    gradient_booster = learner["gradient_booster"]
    # DART nests its trees.
    return gradient_booster.get("gbtree", gradient_booster)["model"]


def _read_categories(
    learner: Mapping[str, Any], features: Sequence[str]
) -> tuple[dict[str, Sequence[object]], dict[str, _NonAsciiCategories]]:
    categories: dict[str, Sequence[object]] = {}
    non_ascii_categories = {}
    encodings = _get_ensemble(learner).get("cats", {}).get("enc", ())
    for name, encoding in zip(features, encodings, strict=False):
        # Releases with this key count the offsets in bytes, so their names are complete.
        is_utf8 = "utf8_bytes" in encoding
        values = np.asarray(encoding["utf8_bytes" if is_utf8 else "values"])
        if "offsets" not in encoding:
            categories[name] = values.tolist()
        elif offsets := np.asarray(encoding["offsets"]).tolist():
            content = values.astype(np.uint8).tobytes()
            if is_utf8 or content.isascii():
                categories[name] = _split_strings(content, offsets)
            else:
                non_ascii_categories[name] = _NonAsciiCategories(offsets, content)
    return categories, non_ascii_categories


def _split_strings(content: bytes, offsets: Sequence[int]) -> list[str]:
    return [content[start:stop].decode(errors="replace") for start, stop in pairwise(offsets)]


def _validate_trees(learner: Mapping[str, Any]) -> None:
    """Raise `ValueError` for an index or a size that would make XGBoost read out of bounds."""
    parameters, ensemble = learner["learner_model_param"], _get_ensemble(learner)
    feature_count, output_count = int(parameters["num_feature"]), int(parameters["num_class"]) or 1
    if learner["gradient_booster"]["name"] == "gblinear":
        if len(ensemble["weights"]) != (feature_count + 1) * output_count:
            raise ValueError("the number of weights is wrong")
        return
    trees = ensemble["trees"]
    if sorted(tree["id"] for tree in trees) != list(range(len(trees))):
        raise ValueError("the tree ids are not consecutive")
    boosters.validate_range(ensemble["tree_info"], 0, output_count, "tree_info")
    boosters.validate_range(
        np.diff(ensemble.get("iteration_indptr", [0])), 0, len(trees) + 1, "iteration_indptr"
    )
    for tree in trees:
        left, right = np.asarray(tree["left_children"]), np.asarray(tree["right_children"])
        is_split = left != -1
        boosters.validate_children(np.concatenate([left[is_split], right[is_split]]), len(left))
        boosters.validate_range(tree["parents"][1:], 0, len(left), "parents")
        split_indices = np.asarray(tree["split_indices"])[is_split]
        boosters.validate_range(split_indices, 0, feature_count, "split_indices")
        leaf_size = int(tree["tree_param"]["size_leaf_vector"])
        if leaf_size > 1 and leaf_size != output_count:
            raise ValueError("size_leaf_vector is wrong")
        if "categories" in tree:
            _validate_category_splits(tree)


def _validate_category_splits(tree: Mapping[str, Any]) -> None:
    starts, sizes = tree["categories_segments"], tree["categories_sizes"]
    split_types, nodes = np.asarray(tree["split_type"]), tree["categories_nodes"]
    is_split = np.asarray(tree["left_children"]) != -1
    if not len(starts) == len(sizes) == len(nodes):
        raise ValueError("the category arrays differ in length")
    if not set(np.flatnonzero((split_types != 0) & is_split)) <= set(nodes):
        raise ValueError("a categorical split has no categories")
    for bounds in (starts, np.add(starts, sizes)):
        boosters.validate_range(bounds, 0, len(tree["categories"]) + 1, "categories_segments")
