"""Whether everyone shows an effect, and how well it measures a person."""
