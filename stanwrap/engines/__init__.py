"""A Model as a Stan program with its data, and the same density in NumPy."""
