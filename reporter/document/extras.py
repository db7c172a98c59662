"""Typed content of the sections that need more than blocks: page 1 and the threshold explorer.

The PDF worker unpickles these classes, so this module must not import pydantic or
`reporter.results`. Users copy the templates that read them, so attribute names are public.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, TypeAlias


@dataclass(frozen=True)
class Verdict:
    """The conclusion that opens the report."""

    headline: str
    evidence: str
    consequence: str
    caution: str
    """Empty unless a finding is red, and the headline does not say which model it concerns."""
    status: str = ""
    """The report's status if `headline` starts with its label, else empty."""
    comparison: str = ""
    """The outcome of the comparison of several models, which is in `headline` or `evidence`."""

    @property
    def body(self) -> str:
        """The paragraph under the headline."""
        return " ".join(filter(None, (self.evidence, self.consequence)))

    def __str__(self) -> str:
        return f"{self.headline} {self.body}"


class Tile(NamedTuple):
    """A key figure on page 1."""

    label: str
    value: str
    uncertainty: str


@dataclass(frozen=True)
class SummaryLayout:
    """The elements that fit on page 1."""

    model_count: int
    finding_count: int
    detail_count: int = 2
    """The maximum number of details per finding."""
    sample_count: int = 0
    """The maximum number of rows in the table of samples."""
    has_tiles: bool = True
    has_preface: bool = True
    """Whether the purpose and commentary are on page 1. If not, they follow it."""
    has_contents: bool = True
    """Whether the table of contents is on page 1. If not, it follows it."""
    is_sparse: bool = True
    """Whether there is enough free height for wider spacing."""
    has_threshold_summary: bool = False
    """Whether the table of the cut-off in use and the recommended threshold is included."""


@dataclass(frozen=True)
class SummaryContent:
    """Page 1, except for the ranking and findings tables, which are the section's blocks."""

    room: SummaryLayout
    facts: Mapping[str, str]
    """The labeled values under the title."""
    verdict: Verdict
    has_long_headline: bool
    tiles: Sequence[Tile]
    has_findings: bool
    more_findings: int
    """The number of findings that do not fit."""
    holds_every_finding: bool
    """Whether every finding fits, with all its details."""
    inconclusive: str
    other_checks: str
    next_step: str
    tiles_caption: str = ""


@dataclass(frozen=True)
class ExplorerCurve:
    """One model's counts at each threshold, from the fewest flagged cases to all cases.

    The field names are the JSON keys that `explorer.js` reads.
    """

    name: str
    colour: str
    start: int
    """The index of the initially selected threshold."""
    reverse: bool
    thresholds: Sequence[float]
    true_positives: Sequence[float]
    false_positives: Sequence[float]
    cost: Sequence[float] | None


@dataclass(frozen=True)
class ThresholdExplorer:
    """The data behind the threshold slider of the HTML report."""

    curves: Sequence[ExplorerCurve]
    classes: Sequence[str]
    """The display labels, negative class first."""

    @property
    def explored(self) -> list[dict[str, object]]:
        """`curves` as dicts, because Jinja's `tojson` filter cannot serialize dataclasses."""
        return [asdict(curve) for curve in self.curves]


SectionExtras: TypeAlias = SummaryContent | ThresholdExplorer
