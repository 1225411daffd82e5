"""The stanwrap command."""
