"""Train, load, run and inspect models. No other package imports scikit-learn or pandas.

`catalog` and `split` import neither, so that every run can use them.
"""
