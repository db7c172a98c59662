"""Records of the analysis of an input column: its profile, predictive power and stability."""

from reporter.records import Estimate, Record
from reporter.results.base import WeightedCount
from reporter.results.monitoring import DistributionShift, InputDrift


class CharacteristicProfile(Record):
    """The distribution in the evaluation sample, including the rows whose outcome is pending."""

    individual_count: int
    """The number of individuals whose value is neither missing nor special."""
    missing_rate: float
    special_rate: float
    mean: float | None = None
    """Of the values that are neither missing nor special; None if categorical or too few."""
    quartiles: list[float] | None = None


class CharacteristicBin(Record):
    """One bin. The outcome fields are None without binary outcomes, and if `is_withheld`."""

    label: str
    reference_proportion: float
    proportion: float
    """In the rows that `Characteristic.compared_name` names."""
    csi: float | None = None
    """The bin's contribution to `Characteristic.csi`."""
    individual_count: int | None = None
    """The number of evaluated individuals."""
    cases: WeightedCount | None = None
    events: WeightedCount | None = None
    event_rate: Estimate | None = None
    woe: float | None = None
    """The weight of evidence. It is also None if the bin lacks a class."""
    information_value: float | None = None
    """The bin's contribution to `Characteristic.information_value`."""
    expected_event_rates: dict[str, float] = {}
    """The mean probability of each model that gives one."""
    is_withheld: bool = False
    """Whether the bin has too few evaluated individuals, or is pooled with such a bin."""


class MarginalInformation(Record):
    """The information in a characteristic that the probabilities of `model` lack."""

    model: str
    information_value: float | None
    """None if the model expects no case of a class in an occupied bin."""
    chi_squared: float | None = None
    """The test of the bins' residuals; None if fewer than two bins expect enough cases."""
    degrees_of_freedom: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    """Holm-adjusted over the model's characteristics."""


class CharacteristicPeriod(Record):
    """The shift of a characteristic in one period against the reference."""

    name: str
    individual_count: int
    shift: DistributionShift


class Characteristic(Record):
    """The analysis of one input column, on bins that were chosen without the outcome."""

    column: str
    profile: CharacteristicProfile
    information_value: float | None = None
    """On the evaluated rows."""
    information_value_critical_value: float | None = None
    """The 95th percentile of the IV of a column that is independent of the outcome."""
    reference_information_value: float | None = None
    """None if the reference has no outcomes, or is the evaluation sample itself."""
    is_smoothed: bool = False
    """Whether `information_value` assumes half a case for a class that a bin lacks."""
    marginal: list[MarginalInformation] = []
    csi: float | None
    """The characteristic stability index: the PSI of `drift.shift`."""
    compared_name: str
    """The rows of `drift.latest`: the evaluation sample if any, else the latest period."""
    drift: InputDrift
    bins: list[CharacteristicBin]
    """Without the bins that are empty in every sample."""
    periods: list[CharacteristicPeriod] = []
    """Of the baseline and this run, in time order."""

    def get_period(self, name: str | None) -> CharacteristicPeriod | None:
        """Return the period `name`, or None if there is none."""
        return next((period for period in self.periods if period.name == name), None)
