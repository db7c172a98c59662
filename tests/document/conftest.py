import numpy as np
import pandas as pd
import pytest

from reporter.document.blocks import Figure, Table
from reporter.document.sections import build_sections
from tests.support import compute_results, expit


@pytest.fixture(scope="session")
def frame():
    """Two miscalibrated scores, so that no two printed measures coincide."""
    rng, row_count = np.random.default_rng(5), 2400
    logits = rng.normal(-1.3, 1.2, row_count)
    scores = expit(1.15 * logits + 0.3)
    return pd.DataFrame(
        {
            "y": (rng.random(row_count) < expit(logits)).astype(int),
            "new": scores,
            "old": expit(0.6 * logits - 0.4 + rng.normal(0, 0.7, row_count)),
            "month": np.resize(["2026-01", "2026-02", "2026-03"], row_count),
            "region": rng.choice(["north", "south"], row_count, p=[0.6, 0.4]),
            "income": rng.normal(size=row_count),
            "grade": np.array(list("ABC"))[np.digitize(scores, [0.15, 0.35])],
        }
    )


@pytest.fixture(scope="session")
def monitoring_sections(frame):
    results = compute_results(
        frame,
        scores=["new", "old"],
        cutoffs={"old": 0.3},
        champion="old",
        period="month",
        segments=["region"],
        grade="grade",
        drifts=["income"],
        fairness=True,
    )
    return build_sections(results)


@pytest.fixture(scope="session")
def blocks(monitoring_sections):
    """The tables and figures, keyed by title, or by "model_name: title" if they have both."""
    return {
        ": ".join(filter(None, (getattr(block, "model_name", ""), block.title))): block
        for section in monitoring_sections
        for block in section.flatten_blocks()
        if isinstance(block, Table | Figure)
    }
