"""The methods quap, Laplace and NUTS, and the checks on each."""
