"""Markdown tables, in the format that the documentation uses."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> None:
    """Print a table in which every column but the first is right-aligned."""
    print_row(header)
    print_row(["---", *["---:"] * (len(header) - 1)])
    for row in rows:
        print_row(row)


def print_row(cells: Sequence[str]) -> None:
    """Print one row and flush it, so that a long benchmark shows its progress."""
    print(f"| {' | '.join(cells)} |", flush=True)
