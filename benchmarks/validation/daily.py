"""Simulate the false alarms of a stable model on 90 days with a weekly cycle and rare events.

Usage: python -m benchmarks.validation.daily

The exit status is 1 if a rate misses its target.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.scenarios import MAX_FINDING_RATE, MAX_RED_RATE
from reporter import compare

REPEAT_COUNT = 80
DAY_COUNT = 90
VOLUME_BY_WEEKDAY = np.array([1.2, 1, 1, 1, 1.1, 0.4, 0.07])
SCENARIOS = (("day", 300), ("day", 2_000), ("week", 300))
"""The period unit, and the rows on a usual day."""


def draw_daily_frame(seed: int, rows_per_day: int) -> pd.DataFrame:
    """Draw calibrated scores with about 0.7% events. `seed` also selects the first weekday."""
    rng = np.random.default_rng(seed)
    days = pd.date_range(f"2026-11-{1 + seed % 7:02}", periods=DAY_COUNT)
    dates = days.repeat(rng.poisson(rows_per_day * VOLUME_BY_WEEKDAY[days.day_of_week]))
    scores = expit(rng.normal(-6, 1.5, len(dates)))
    return pd.DataFrame({"date": dates, "score": scores, "y": rng.binomial(1, scores)})


def main() -> int:
    """Print the rates of red and of any finding; return 1 if one misses its target."""
    print("| Unit | Rows a day | Red, % | Any finding, % | Findings |")
    has_miss = False
    for unit, rows_per_day in SCENARIOS:
        reports = [
            compare(
                draw_daily_frame(seed, rows_per_day),
                target="y",
                scores="score",
                period="date",
                period_unit=unit,
                format="html",
            ).results.findings
            for seed in range(REPEAT_COUNT)
        ]
        red_rate = np.mean([any(c.status == "red" for c in findings) for findings in reports])
        finding_rate = np.mean(list(map(bool, reports)))
        codes = dict(Counter(check.code for findings in reports for check in findings))
        print(f"| {unit} | {rows_per_day} | {red_rate:.1%} | {finding_rate:.1%} | {codes} |")
        has_miss |= bool(red_rate >= MAX_RED_RATE or finding_rate >= MAX_FINDING_RATE)
    return int(has_miss)


if __name__ == "__main__":
    sys.exit(main())
