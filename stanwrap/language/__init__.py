"""Equations and formulas to a Model."""
