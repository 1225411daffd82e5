"""The frozen Model that equations, formulas and designs all end in."""
