"""Text, plots and HTML."""
