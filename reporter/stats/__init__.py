"""Estimators, confidence intervals and hypothesis tests on NumPy arrays.

A *row* is an array element, and a *case* is an observation: a row with frequency weight 3 is three
cases. *Weight* is the product of the frequency and sampling weights, and equals the row count if
there are neither. A row is *flagged* if its score is at or above the threshold. Rates are
proportions from 0 to 1, and all intervals are two-sided at 95%.
"""
