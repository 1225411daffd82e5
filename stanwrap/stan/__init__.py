"""Finding, installing, compiling and running Stan."""
