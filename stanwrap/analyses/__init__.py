"""Correlation, mediation and the combining of studies. Each ends in a `Record` of `Answer`s."""
