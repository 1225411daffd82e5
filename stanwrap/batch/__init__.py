"""Declared studies, run reproducibly."""
