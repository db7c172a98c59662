"""Limits on input size, far above realistic use, that reject malformed input early."""

from reporter.exceptions import DataError, ReporterError

MAX_CLASSES = 100
MAX_MODELS = 50
MAX_GROUPS = 1_000
"""Distinct values of a segment, period or grade column, or of a feature monitored for drift."""
MAX_EXPANDED_ROWS = 5_000_000
MAX_DISTINCT_DATES = 45_000
"""Distinct days in a column: over 120 years."""
MAX_COLUMNS = 20_000
MAX_FIELD_LENGTH = 131_072
MAX_LINE_LENGTH = 1_000_000
MAX_LABEL_LENGTH = 200
MAX_PREAMBLE_LINES = 100
MAX_DECOMPRESSED_BYTES = 32 * 2**30
MAX_COMPRESSION_RATIO = 200
"""Decompressed size divided by compressed size. Real tables reach 5 to 30."""
MIN_DECOMPRESSION_LIMIT_BYTES = 128 * 2**20
MAX_WORKBOOK_CELLS = 30_000_000


def check_limit(
    count: int,
    limit: int,
    subject: str,
    unit: str,
    remedy: str,
    *,
    error_class: type[ReporterError] = DataError,
) -> None:
    """Raise `error_class` if `count` exceeds `limit`. `unit` is the plural noun that is counted."""
    if count > limit:
        raise error_class(f"{subject} has {count:,} {unit}; the limit is {limit:,}.", remedy)


def check_decompressed_size(file_name: str, decompressed_size: int, compressed_size: int) -> None:
    """Raise `DataError` if an archive expands past the limit for its size. Sizes are in bytes."""
    limit = min(
        max(MAX_COMPRESSION_RATIO * compressed_size, MIN_DECOMPRESSION_LIMIT_BYTES),
        MAX_DECOMPRESSED_BYTES,
    )
    if decompressed_size > limit:
        raise DataError(
            f"{file_name} decompresses to more than the limit of {limit // 2**20:,} MiB "
            f"({MAX_COMPRESSION_RATIO} times the compressed size, and at most "
            f"{MAX_DECOMPRESSED_BYTES // 2**30} GiB).",
            "If it is a valid table, extract it first, or save it as CSV or Parquet.",
        )
