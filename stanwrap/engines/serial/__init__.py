"""Gaussian models with AR(1) noise, their normal coefficients and group effects integrated out.

Given phi and sigma, the model is a linear one with unit noise on *whitened* rows,

    now * row + before * previous row,   now = 1 / (sigma sqrt(1 - rho^2)),   rho = phi^gap

where `before` is -rho `now`, but for the previous row's own sigma. Rows of one gap and sigmas
are one *kind* of step. The cross-products of whitened rows are linear in each kind's now^2,
now * before and before^2, so they are one sparse table, made once, times a short vector. A gradient
then costs the same however long the series are.

The *block* is the largest grouping that holds whole series, usually the subjects. For level j, with
effects' design Z and the *shared* columns X (coefficients, other groupings' effects, the outcome),

    R_j' R_j = Sigma^-1 + Z'Z        C_j = R_j'^-1 Z'X        S = prior + X'X - sum_j C_j' C_j

and S holds the cross-products of an ordinary regression, which one Cholesky factor integrates
(Bates et al., 2015, section 3).
"""
