"""Building a configuration from keywords and a report file, with errors that name the key."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reporter.config.fields import FrameInput
from reporter.config.findings import FindingConfig
from reporter.config.limits import Levels, Limits
from reporter.config.locations import parse_locations, read_query
from reporter.config.models import ModelConfig
from reporter.config.schema import Config
from reporter.config.views import MailConfig
from reporter.exceptions import ConfigError, quote_value, suggest_name, summarize_error
from reporter.files import is_url
from reporter.options import format_option
from reporter.results.metadata import Labels, Opinion, SignOff
from reporter.text import format_list

ConfigT = TypeVar("ConfigT", bound=BaseModel)

MODEL_KEYS = frozenset({"scores", "reverse_scores", "predicted", "class_scores", "models"})
PATH_KEYS = ("test", "baseline", "logo", "templates", "out")
LOCATION_KEYS = ("data", "outcomes")
QUERY_KEYS = ("query", "outcomes_query")
_CONVENTIONAL_CLASSES = {"true": "1", "yes": "1", "false": "0", "no": "0", "-1": "0"}
_OPPOSITE_LABEL_KEYS = {
    "positive": "negative",
    "negative": "positive",
    "positive_plural": "negative_plural",
    "negative_plural": "positive_plural",
}
_TABLE_TYPES: dict[str, type[BaseModel]] = {
    "models": ModelConfig,
    "findings": FindingConfig,
    "limits": Limits,
    "mail": MailConfig,
    "opinion": Opinion,
    "sign_off": SignOff,
    "labels": Labels,
}


def is_report_file(path: Path) -> bool:
    """Return whether `path` names a report file rather than a data file."""
    return path.suffix.lower() == ".toml"


def load_config(keys: Mapping[str, Any], report_file: Path | None = None) -> Config:
    """Return the configuration in `report_file`, if there is one, overridden by `keys`.

    Any key that names a model replaces all the models of the file.
    """
    _reject_urls(keys)
    if report_file is None:
        return validate_config(Config, keys)
    overrides = {normalize_key(key): value for key, value in keys.items()}
    overridden_keys = set(overrides)
    for group in (MODEL_KEYS, {"query", "table"}, {"outcomes_through", "outcome_lag"}):
        if not overridden_keys.isdisjoint(group):
            overridden_keys |= group
    all_file_keys = _read_report_file(report_file)
    file_keys = {
        key: value
        for key, value in all_file_keys.items()
        if normalize_key(key) not in overridden_keys
    }
    if isinstance(file_keys.get("labels"), dict) and _is_positive_class_changed(
        all_file_keys.get("positive"), overrides.get("positive")
    ):
        file_keys["labels"] = _swap_labels(file_keys["labels"])
    _reject_urls(file_keys)
    return validate_config(Config, file_keys | _make_paths_absolute(overrides), report_file)


def _is_positive_class_changed(file_positive: object, override: object) -> bool:
    """Return whether `override` names another class than the report file sets or implies."""
    if override is None:
        return False

    def normalize_class(label: object) -> str:
        text = str(label).strip().casefold().removesuffix(".0")
        return _CONVENTIONAL_CLASSES.get(text, text)

    if file_positive is None:
        return normalize_class(override) == "0"
    return normalize_class(override) != normalize_class(file_positive)


def _swap_labels(labels: dict[str, Any]) -> dict[str, Any]:
    """Keep each noun with its class, and drop `flagged`, which named the opposite decision."""
    return {
        _OPPOSITE_LABEL_KEYS.get(key, key): value
        for key, value in labels.items()
        if key != "flagged"
    }


def load_mail_config(keys: Mapping[str, Any], report_file: Path | None = None) -> MailConfig:
    """Return the `[mail]` table of `report_file`, if there is one, overridden by `keys`."""
    table = _read_report_file(report_file).get("mail", {}) if report_file else {}
    file_keys = validate_config(MailConfig, table, report_file).model_dump(by_alias=True)
    return validate_config(MailConfig, {**file_keys, **keys})


def validate_config(
    config_type: type[ConfigT], keys: Mapping[str, Any], report_file: Path | None = None
) -> ConfigT:
    """Return `keys` as a `config_type`, with paths relative to `report_file` if there is one."""
    prefix = f"{report_file.name}: " if report_file else ""
    context = {"base_directory": report_file.parent if report_file else Path()}
    try:
        return config_type.model_validate(keys, context=context)
    except ConfigError as error:
        raise ConfigError(prefix + error.cause, error.remedy) from None
    except ValidationError as error:
        # A misspelt key also makes the correct one missing, so report the unknown key first.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        cause, remedy = _explain_error(details, config_type, report_file)
        # pydantic's message quotes the input, which can hold a password.
        raise ConfigError(prefix + cause, remedy) from None


def normalize_key(key: str) -> str:
    """Return the field name for `key`, which may be an alias such as "score" for "scores"."""
    for name, field in Config.model_fields.items():
        alias = field.validation_alias
        if isinstance(alias, AliasChoices) and key in alias.choices:
            return name
    return key


def _reject_urls(keys: Mapping[str, Any]) -> None:
    """Raise `ConfigError` for a URL in a path key, without quoting it: it can hold a password."""
    for key in PATH_KEYS:
        if is_url(keys.get(key)):
            raise ConfigError(
                f"{format_option(key)} must be a path, not a URL.", "Give a local path."
            )


def _read_report_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be read: {summarize_error(error)}.",
            "Check the path, or write a report file with `reporter init DATA`.",
        ) from error
    except ValueError as error:
        raise ConfigError(
            f"{path.name} is not valid TOML in UTF-8: {summarize_error(error)}.",
            "Text needs straight quotes, and a Windows path single ones.",
        ) from error


def _explain_error(
    details: ErrorDetails, config_type: type[BaseModel], report_file: Path | None
) -> tuple[str, str]:
    """Return the cause and the remedy for one of pydantic's validation errors."""
    location, value = details["loc"], details["input"]
    key = "".join(
        f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location if part != ""
    )[1:]
    if details["type"] == "extra_forbidden":
        table_type = (
            _TABLE_TYPES.get(str(location[0]), config_type) if location[1:] else config_type
        )
        fields = (Levels if table_type is Limits and len(location) > 2 else table_type).model_fields
        valid_keys = [field.alias or name for name, field in fields.items()]
        return f"There is no key {quote_value(key)}.", suggest_name(str(location[-1]), valid_keys)
    if details["type"] == "missing" and key == "target":
        return "The outcome is not named.", _format_target_remedy(report_file)
    if details["type"] == "missing" and location[0] == "findings":
        return f"The setting {key} is missing.", "Give each finding an id, a title and a severity."
    message = details["msg"].removeprefix("Value error, ")
    constraint = message[0].lower() + message[1:] + ("" if message.endswith((".", "?")) else ".")
    value_text = "" if isinstance(value, dict | list | tuple) else f" ({quote_value(value)})"
    return f"The setting {key or 'of a model'}{value_text} is not valid:", constraint


def _format_target_remedy(report_file: Path | None) -> str:
    """Return the remedy for a missing target, with any candidates that `init` commented out."""
    if report_file is None:
        return f"Add {format_option('target', 'COLUMN')}."
    with suppress(OSError, ValueError):
        text = report_file.read_text(encoding="utf-8-sig")
        if names := re.findall(r'(?m)^# *target = "(.*)"$', text):
            choices = format_list(map(quote_value, names), conjunction="or")
            return f"Uncomment one of the file's target lines: {choices}."
    return 'Add target = "COLUMN".'


def _make_paths_absolute(keys: dict[str, Any]) -> dict[str, Any]:
    """Resolve the paths in `keys` against the working directory, not the report file's."""
    resolved = keys | {
        key: Path(keys[key]).expanduser().absolute()
        for key in PATH_KEYS
        if keys.get(key) and not isinstance(keys[key], FrameInput)
    }
    resolved |= {
        key: parse_locations(keys[key], Path.cwd()) for key in LOCATION_KEYS if key in keys
    }
    resolved |= {key: read_query(keys[key], Path()) for key in QUERY_KEYS if keys.get(key)}
    if isinstance(keys.get("models"), list | tuple):
        models = [validate_config(ModelConfig, model) for model in keys["models"]]
        resolved["models"] = [
            model.model_copy(update={"model": model.model.absolute()})
            if isinstance(model.model, Path)
            else model
            for model in models
        ]
    return resolved
