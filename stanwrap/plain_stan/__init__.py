"""A Model as the Stan program that a person would write for it, to go with a paper.

stanwrap never runs this program: its engines run general ones, which take the design as data.
"""
