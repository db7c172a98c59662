"""Write rating_book.csv: a synthetic rated portfolio, with no real borrower in it.

`pd_current` assigns the grades. Out of time, card borrowers default more often than it predicts;
`pd_candidate` has learned that.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

ROWS_PER_SAMPLE = 2000
GRADES = np.array(["AAA", "AA", "A", "BBB", "BB", "B", "CCC"])
GRADE_EDGES = [0.01, 0.02, 0.04, 0.08, 0.16, 0.32]


def make_rating_book(seed: int = 11) -> pd.DataFrame:
    """Return a development sample and an out-of-time sample of `ROWS_PER_SAMPLE` rows each."""
    random = np.random.default_rng(seed)
    sample = np.repeat(["dev", "oot"], ROWS_PER_SAMPLE)
    row_count, is_out_of_time = len(sample), sample == "oot"
    product = random.choice(["auto", "card", "mortgage"], row_count)
    leverage = random.normal(0.2 * is_out_of_time, 1, row_count)
    history, behaviour, rating_change = random.normal(size=(3, row_count))
    current_logit = -2.8 + 0.7 * leverage + 0.9 * history
    true_logit = current_logit + 0.4 * behaviour + 1.1 * (is_out_of_time & (product == "card"))
    previous_logit = current_logit + 0.5 * rating_change
    bureau_score = pd.Series((670 - 45 * history).round(), dtype="Int64")
    return pd.DataFrame(
        {
            "sample": sample,
            "product": product,
            "sex": random.choice(["F", "M"], row_count),
            "debt_to_income": (0.35 * np.exp(0.3 * leverage)).round(2),
            "bureau_score": bureau_score.mask(random.random(row_count) < 0.04),
            "exposure": random.lognormal(9 - 0.2 * history, 0.5).round(-2).astype(int),
            "previous_grade": GRADES[np.digitize(expit(previous_logit), GRADE_EDGES)],
            "grade": GRADES[np.digitize(expit(current_logit), GRADE_EDGES)],
            "default": (random.random(row_count) < expit(true_logit)).astype(int),
            "pd_current": expit(current_logit).round(4),
            "pd_candidate": expit(true_logit).round(4),
        }
    )


if __name__ == "__main__":
    make_rating_book().to_csv(Path(__file__).parent / "rating_book.csv", index=False)
