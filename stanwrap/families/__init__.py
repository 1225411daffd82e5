"""Likelihoods: one module and one Stan template each."""

from stanwrap.families.gaussian import GAUSSIAN

FAMILIES = {family.name: family for family in (GAUSSIAN,)}
