"""Performance benchmarks and simulation studies. Run them from the repository root."""
