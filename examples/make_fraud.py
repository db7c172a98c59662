"""Write fraud.parquet: four weeks of synthetic card payments, scored by two fraud models."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

DAY_COUNT = 28
PAYMENTS_PER_DAY = 3500
FRAUD_RATE = 0.005


def make_payments(seed: int = 7) -> pd.DataFrame:
    """Return one row for each payment. The challenger detects more fraud, but of lower amounts."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2026-11-02", periods=DAY_COUNT)
    volumes = rng.poisson(PAYMENTS_PER_DAY * np.where(days.day_of_week >= 5, 1.2, 0.92))
    row_count = volumes.sum()
    is_fraud = rng.random(row_count) < FRAUD_RATE
    size, behavior, device = rng.normal(size=(3, row_count)) + np.outer([1.2, 1.8, 1.9], is_fraud)
    prior = np.log(FRAUD_RATE / (1 - FRAUD_RATE))

    def score_signals(*signals: tuple[float, np.ndarray]) -> np.ndarray:
        """Return the posterior probability of fraud, from (mean shift, values) pairs."""
        log_odds = prior + sum(shift * values - shift**2 / 2 for shift, values in signals)
        return np.maximum(expit(log_odds).round(5), 1e-5)

    amounts = np.exp(3.5 + 0.9 * size).round()
    amounts[rng.random(row_count) < 0.002] = np.nan
    return pd.DataFrame(
        {
            "day": np.repeat(days.strftime("%Y-%m-%d"), volumes),
            "channel": rng.choice(["online", "in store"], row_count, p=[0.6, 0.4]),
            "amount": amounts,
            "fraud": is_fraud.astype(np.int8),
            "fraud_v1": score_signals((1.2, size), (1.8, behavior)),
            "fraud_v2": score_signals((1.8, behavior), (1.9, device)),
        }
    )


if __name__ == "__main__":
    path = Path(__file__).with_name("fraud.parquet")
    make_payments().to_parquet(path, compression="zstd", index=False)
