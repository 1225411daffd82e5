"""Files and frames to a clean long table."""
