"""Load a model file with the loader that recognizes its content.

To support a new format, write a module with a `Predictor` and a function from `ModelFile` to
`FittedModel`, and add one entry to `LOADERS`.
"""

import hashlib
import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from reporter import progress
from reporter.exceptions import ModelError, ReporterError, summarize_error
from reporter.models import catboost_predictor, lightgbm_predictor, xgboost_predictor
from reporter.models.onnx_predictor import is_onnx_model, load_onnx_model
from reporter.models.predictor import FittedModel, ModelFile
from reporter.models.skops_archive import is_skops_archive, make_untrusted_error
from reporter.options import format_option

_HEADER_SIZE = 512
# Only for the error message: an entry of `LOADERS` takes precedence.
_UNSUPPORTED_FORMATS = {
    rb"binf": "an XGBoost model in the binary format that .ubj replaced",
    rb"\{L\x00": "a UBJSON file",
    rb"booster\[0\]|\[\s*\{\s*\"nodeid\"": "the output of XGBoost's dump_model, not save_model",
    rb"\s*<": "an XML file, such as PMML",
    rb"\x89HDF": "an HDF5 file, such as a Keras model",
    rb"\s*\{": "a JSON file",
    rb"PK": "a zip archive, such as a PyTorch or H2O model",
    rb"[\t\r\n\x20-\x7e]*[,;\t][^\n]*\n[\t\r\n\x20-\x7e]*$": "a text file",
    rb"$": "empty",
}


@dataclass(frozen=True)
class ModelLoader:
    """One model file format."""

    matches: Callable[[bytes], bool]
    """Whether a file's content is in this format. It must not run any code from the file."""
    load: Callable[[ModelFile], FittedModel]


def _load_skops(file: ModelFile) -> FittedModel:
    # Import lazily so that the other formats do not import scikit-learn.
    from reporter.models.persistence import load_skops_model

    return load_skops_model(file)


LOADERS = [
    ModelLoader(is_skops_archive, _load_skops),
    ModelLoader(is_onnx_model, load_onnx_model),
    ModelLoader(xgboost_predictor.is_xgboost_file, xgboost_predictor.load_xgboost_model),
    ModelLoader(lightgbm_predictor.is_lightgbm_file, lightgbm_predictor.load_lightgbm_model),
    ModelLoader(catboost_predictor.is_catboost_file, catboost_predictor.load_catboost_model),
]
"""The first match is used. Pickle has no reliable signature, so it is the fallback."""


def load_model(
    path: Path, name: str, trusts_pickle: bool, features: tuple[str, ...]
) -> FittedModel:
    """Load the model at `path`. `features` names its inputs if the file does not."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"The model file {path} cannot be read: {summarize_error(error)}.", "Check the path."
        ) from error
    load = next((loader.load for loader in LOADERS if loader.matches(content)), _load_pickle)
    try:
        with warnings.catch_warnings(record=True) as recorded_warnings:
            model = load(ModelFile(content, path.name, name, features, trusts_pickle, path.parent))
    except ReporterError:
        raise
    except Exception as error:  # The model's library can raise anything.
        raise ModelError(
            f"{path.name} cannot be loaded: {summarize_error(error)}.",
            "Install the package versions that it was saved with.",
        ) from error
    if recorded_warnings:
        progress.log_warning(f"{path.name}: {summarize_error(recorded_warnings[0].message)}.")
    return replace(model, sha256=hashlib.sha256(content).hexdigest())


def _load_pickle(file: ModelFile) -> FittedModel:
    _reject_unsupported_format(file)
    if not file.trusts_pickle:
        raise make_untrusted_error(
            f"{file.file_name} is not a skops file; pickle and joblib files run code when loaded."
        )
    import joblib

    from reporter.models.adapters import adapt_model
    from reporter.models.sklearn_predictor import SklearnPredictor

    estimator = joblib.load(io.BytesIO(file.content))
    if model := adapt_model(estimator, file.model_name, file.features):
        return model
    predictor = SklearnPredictor.from_estimator(estimator, file.model_name, file.features)
    return FittedModel(file.model_name, predictor)


def _reject_unsupported_format(file: ModelFile) -> None:
    for pattern, description in _UNSUPPORTED_FORMATS.items():
        if re.match(pattern, file.content[:_HEADER_SIZE]):
            raise ModelError(
                f"{file.file_name} is {description}, which cannot be loaded.",
                "Save the classifier with skops or joblib, or export its scores and use "
                f"{format_option('scores')}.",
            )
    if file.file_name.lower().endswith(".onnx"):
        raise ModelError(
            f"{file.file_name} is damaged, or is not an ONNX model.", "Copy or export it again."
        )
