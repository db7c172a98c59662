"""Simulations and timings of the validation analyses, one module for each."""
