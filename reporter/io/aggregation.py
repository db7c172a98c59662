"""The rules that every engine follows when it groups rows, so that all return the same groups."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from reporter.exceptions import DataError
from reporter.io.column_store import ColumnStore
from reporter.io.table import ColumnSelection, Table, build_table_from_columns
from reporter.options import format_option

MAX_GROUP_COUNT = 10_000_000


@dataclass(frozen=True)
class ScoreRounding:
    """The rounding of `columns` to `floor(score * scale + 0.5) / scale`, in float64.

    Each engine's own ROUND treats ties differently; these operations are the same in all of them.
    The engine also replaces `sentinels` with null. Afterwards would be too late: rounding can
    change a sentinel, or turn a valid score into one.
    """

    columns: tuple[str, ...]
    scale: float
    sentinels: tuple[float, ...]
    """The finite numbers among `na_values`."""

    @classmethod
    def from_selection(cls, selection: ColumnSelection) -> Self:
        """Return the rounding that `selection` requests, which has no `columns` if it is exact."""
        aggregation = selection.aggregation
        if aggregation is None or aggregation.decimals is None:
            return cls((), 1.0, ())
        numbers = []
        for text in selection.read_config.na_values:
            with suppress(ValueError):
                numbers.append(float(text.replace(",", ".")))
        sentinels = tuple(filter(math.isfinite, numbers))
        return cls(aggregation.score_columns, float(10**aggregation.decimals), sentinels)

    @property
    def max_magnitude(self) -> float:
        """The bound from which a score is kept as it is, as are infinity and NaN."""
        return 2.0**52 / self.scale


def check_group_count(group_count: int, source_name: str) -> None:
    """Raise `DataError` if `group_count` exceeds `MAX_GROUP_COUNT`."""
    if group_count > MAX_GROUP_COUNT:
        raise DataError(
            f"{source_name} has more than {MAX_GROUP_COUNT:,} distinct combinations of the columns "
            "in use.",
            f"Set {format_option('round_scores', 3)} or fewer decimals, compare fewer models, and "
            "coarsen any timestamp, weight, cost or drift column in the source.",
        )


def build_group_table(columns: dict[str, pa.ChunkedArray], source_name: str) -> Table:
    """Build a table from the groups in `columns`, sorted so that the engine's order is lost."""
    table = build_table_from_columns(columns, source_name)
    keys = [(pc.field(index), "ascending") for index in range(len(columns))]
    order = pc.sort_indices(pa.table(dict(table.columns)), keys)
    return replace(
        table,
        columns=ColumnStore({name: column.take(order) for name, column in table.columns.items()}),
        sources=(replace(table.sources[0], location_unit="group"),),
    )
