"""The one grammar of everything that users write: equations, formulas and rules on rows."""
