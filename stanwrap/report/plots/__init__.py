"""Each plot takes `ax=None` and returns its Figure, which pyplot knows nothing of."""
