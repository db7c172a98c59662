"""The configuration keys of a rating system."""

from itertools import pairwise
from typing import Annotated

from pydantic import Field, field_validator

from reporter.config.fields import Text
from reporter.exceptions import quote_value
from reporter.records import Record


class RatingConfig(Record):
    """The master scale, the source of migrations, and the correlation of defaults."""

    master_scale: dict[Text, float] = {}
    previous_grade: Text | None = None
    asset_correlation: Annotated[float, Field(ge=0, lt=1)] = 0.04

    @field_validator("master_scale")
    @classmethod
    def _validate_master_scale(cls, scale: dict[str, float]) -> dict[str, float]:
        for grade, probability in scale.items():
            if not 0 < probability <= 1:
                raise ValueError(
                    f"grade {quote_value(grade)} has {probability:g}, but a probability must be "
                    "above 0 and at most 1; write 2% as 0.02"
                )
        for better, worse in pairwise(scale):
            if scale[worse] <= scale[better]:
                raise ValueError(
                    f"the probabilities must increase, but {quote_value(worse)} has "
                    f"{scale[worse]:g} after {scale[better]:g} for {quote_value(better)}; list "
                    "the best grade first"
                )
        return scale
