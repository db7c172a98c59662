"""Disclosure control, which keeps individuals out of `Results` and so out of every output.

Groups are pooled before the evaluation, because a pooled AUC cannot be derived from the AUCs of
its parts. Everything else is coarsened afterwards, before any check or section reads the records.
"""

from reporter.disclosure.pooling import pool_small_groups
from reporter.disclosure.suppression import suppress_small_cells

__all__ = ["pool_small_groups", "suppress_small_cells"]
