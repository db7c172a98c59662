"""Suppression of the periods and profiles of characteristics with too few individuals."""

from reporter.results import Results
from reporter.results.characteristics import Characteristic

QUARTILE_BIN_COUNT = 4


def suppress_characteristics(results: Results, min_size: int) -> Results:
    """Return `results` without a period or a profile of under `min_size` individuals.

    Rare categories and small bins are pooled in the analysis, because its totals depend on them.
    """
    characteristics = [_suppress_characteristic(item, min_size) for item in results.characteristics]
    return results.model_copy(update={"characteristics": characteristics})


def _suppress_characteristic(characteristic: Characteristic, min_size: int) -> Characteristic:
    profile = characteristic.profile
    if profile.individual_count < QUARTILE_BIN_COUNT * min_size:
        profile = profile.model_copy(update={"mean": None, "quartiles": None})
    periods = [period for period in characteristic.periods if period.individual_count >= min_size]
    return characteristic.model_copy(update={"profile": profile, "periods": periods})
