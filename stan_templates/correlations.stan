{# Only a _jacobian function may add to the target from among the transformed parameters. #}
{% set suffix, total = ("jacobian", "jacobian") if as_jacobian is defined else ("lp", "target") %}
  // The Cholesky factor of a correlation matrix, from the inverse tanh of its partial
  // correlations. Adds its LKJ prior, under which those are independent betas, to the target.
  matrix correlation_factor_{{ suffix }}(vector free, int K, data real eta) {
    matrix[K, K] factor = identity_matrix(K);
    int pair = 1;
    for (i in 2:K) {
      real left = 1;  // the squared length that this row has not yet used
      for (j in 1:(i - 1)) {
        real shape = eta + (K - 1 - j) / 2.0;
        real squared_sech = inv_square(cosh(free[pair]));
        {{ total }} += shape * log(squared_sech) - (2 * shape - 1) * log(2) - lbeta(shape, shape);
        factor[i, j] = tanh(free[pair]) * sqrt(left);
        left *= squared_sech;
        pair += 1;
      }
      factor[i, i] = sqrt(left);
    }
    return factor;
  }
