"""Migrations of stored results from older schema versions."""

from typing import Any

_PERIOD_CODES = ("psi", "gini_drop", "missing_outcomes", "lost_period", "thin_period")
_OUTCOME_BY_VERDICT = {"ahead by a small margin": "small_lead"}


def migrate_schema_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Return schema 1 results with the fields that schema 2 adds. No stored value changes."""
    return stored | {
        "checks": [_derive_check_fields(check) | check for check in stored["checks"]],
        "recommendation": _derive_recommendation(stored),
    }


def _derive_check_fields(check: dict[str, Any]) -> dict[str, Any]:
    if check["code"] == "calibration":
        return {"measure": check["subject"]}
    if check["code"] == "reversed_segment":
        return {"scope": "segment"}
    return {"scope": "period"} if check["code"] in _PERIOD_CODES else {}


def _derive_recommendation(stored: dict[str, Any]) -> dict[str, Any] | None:
    """Return the recommendation that the stored verdicts imply, as the report printed it."""
    ranking, champion = stored["ranking"], stored["setup"]["champion"]
    if len(ranking) < 2:
        return None
    incumbent = champion or ranking[0]
    pair_by_challenger = {
        pair["a"] if pair["b"] == incumbent else pair["b"]: pair
        for pair in stored["comparisons"]
        if incumbent in (pair["a"], pair["b"])
    }
    challengers = [name for name in ranking if name != incumbent]
    winners = [
        name
        for name in challengers
        if (pair_by_challenger[name]["verdict"], pair_by_challenger[name]["leader"])
        == ("better", name)
    ]
    challenger = (winners or challengers)[0]
    pair = pair_by_challenger[challenger]
    candidate, rival = (challenger, incumbent) if winners else (incumbent, challenger)
    if champion:
        action = "replace" if winners else "keep"
    else:
        action = "select" if pair["verdict"] == "better" else "undecided"
    return {
        "action": action,
        "model": None if action == "undecided" else candidate,
        "criterion": "auc",
        "blockers": ["no_clear_lead"] if action == "undecided" else [],
        "candidate": candidate,
        "rival": rival,
        "outcome": _OUTCOME_BY_VERDICT.get(pair["verdict"], pair["verdict"]),
        "leader": pair["leader"],
        "order": ranking,
    }
