"""Repeated measures with a learnt covariance (model/covariance.py), which is integrated out.

The inverse Wishart is conjugate. With R the n x q matrix of a group's residual cell means, and
nu and Psi the prior's df and scale, integrating over T leaves the matrix-variate t density
(Dickey, 1967)

    p(R) = pi^(-n q / 2) Gamma_q((nu + n) / 2) / Gamma_q(nu / 2)
           |Psi|^(nu / 2) |Psi + R'R|^(-(nu + n) / 2)

So Stan samples only the coefficients, at the cost of one q x q determinant for each group, and T is
then drawn from inverse_wishart(nu + n, Psi + R'R).

An empty cell leaves a *gap* in R, which Stan samples too. A thin cell has a gap with a normal
prior: its extra noise. R'R is unchanged by rotating the subjects, so all those with one pattern of
gaps reduce to a few rows, and the work does not grow with their number.
"""
