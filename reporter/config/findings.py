"""The `[[findings]]` tables of a report file."""

import datetime
import re
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, field_validator

from reporter.exceptions import quote_value, suggest_name
from reporter.results.checks import CODES_BY_PRIORITY
from reporter.results.findings_log import ValidatorFinding

_TOOL_ID_PATTERN = r"(?i)T-[0-9A-F]{6}"


class FindingConfig(ValidatorFinding):
    """A `ValidatorFinding` as the user writes it. Its `model` is validated by the run."""

    @field_validator("id", "title", mode="before")
    @classmethod
    def _normalize_required_text(cls, value: Any) -> Any:
        text = str(value).strip() if type(value) in (str, int) else value
        if text == "":
            raise ValueError("it must not be blank")
        return text

    @field_validator("id")
    @classmethod
    def _reject_tool_id(cls, text: str) -> str:
        if re.fullmatch(_TOOL_ID_PATTERN, text):
            raise ValueError(
                "that format is reserved for the tool's findings; to answer one, choose another "
                "id and set check"
            )
        return text

    @field_validator("severity", "status", mode="before")
    @classmethod
    def _normalize_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("due", mode="before")
    @classmethod
    def _parse_due_date(cls, value: Any) -> Any:
        if isinstance(value, datetime.datetime):
            return value.date()
        if value is None or isinstance(value, datetime.date):
            return value
        try:
            # pydantic would read a number as a Unix time.
            return datetime.date.fromisoformat(str(value).strip())
        except ValueError:
            raise ValueError("write a date as YYYY-MM-DD, such as 2026-03-31") from None

    @field_validator("check")
    @classmethod
    def _validate_check_code(cls, code: str | None) -> str | None:
        if code is not None and code not in CODES_BY_PRIORITY:
            raise ValueError(f"there is no such check. {suggest_name(code, CODES_BY_PRIORITY)}")
        return code


def _validate_unique_ids(findings: tuple[FindingConfig, ...]) -> tuple[FindingConfig, ...]:
    ids = [finding.id.casefold() for finding in findings]
    for finding in findings:
        if ids.count(finding.id.casefold()) > 1:
            raise ValueError(f"the id {quote_value(finding.id)} is repeated; make each id unique")
    return findings


Findings: TypeAlias = Annotated[
    tuple[FindingConfig, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, dict) else value or ()),
    AfterValidator(_validate_unique_ids),
]
