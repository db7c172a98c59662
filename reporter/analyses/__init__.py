"""The evaluation of models: `Predictions` in, typed records out. `registry` is the entry point."""
