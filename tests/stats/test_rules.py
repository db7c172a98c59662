"""Parsing and formatting of threshold rules."""

import pytest

from reporter.options import use_flag_names
from reporter.rules import Rule


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Youden", Rule("youden")), (" max-fpr = 0.20", Rule("max-fpr", 0.2))],
)
def test_rule_round_trip(text, expected):
    assert Rule.from_string(text) == expected
    assert Rule.from_string(str(expected)) == expected


@pytest.mark.parametrize("cap", ["", "20%", "1.5", "-0.1", "nan"])
def test_invalid_cap(cap):
    with pytest.raises(ValueError, match=f'requires a proportion from 0 to 1.*got "{cap}"'):
        Rule.from_string(f"max-fpr={cap}")


def test_unknown_rule_names_cutoff_option():
    with pytest.raises(ValueError, match="use `cutoffs`"):
        Rule.from_string("0.4")
    with use_flag_names(), pytest.raises(ValueError, match="use --cutoff"):
        Rule.from_string("0.4")
