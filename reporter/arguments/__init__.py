"""Turn the arrays and frames that `compare` receives into one frame and plain keys."""
