{% extends "skeleton.stan" %}
{# The derivation is in stanwrap/engines/serial/__init__.py. #}
{% block description %}
// A linear model whose normal errors are AR(1) within each series:
//
//     y = X b + Z u + sigma e     cor(e[s], e[t]) = phi^|s - t|
//     b ~ normal(m, s)            u[level] ~ multi_normal(0, Sigma)
//
// The coefficients with normal priors, b, and the group effects, u, are integrated out here, and
// drawn afterwards from their exact conditional distribution. For a lognormal outcome, y is its log.
//
// Taking from each row its share of the row before leaves independent errors. The cross-products of
// such rows are linear in three weights for each kind of step, so they are one table times a vector.
{% endblock %}

{% block functions %}

{% include "correlations.stan" %}

{% include "sd_transform.stan" %}
{% endblock %}

{% block data %}

  // sigma, once for each class of rows, and the groups' sds, as linear functions of theta.
  int<lower=1> n_sigmas;
  vector[n_sigmas] sigma_offset;
  vector[n_sigmas * n_theta] sigma_design;
  int<lower=0, upper=1> sigma_is_logged;
  vector[sum(group_effects)] sd_offset;
  vector[sum(group_effects) * n_theta] sd_design;
  int<lower=0> n_warped;
  array[n_warped] int warped;  // the sds' places in theta
  vector[n_warped] knee;
  vector[n_warped] shift;

  // The kinds of step from one row of a series to the next.
  int<lower=1, upper=n_theta> phi_place;
  int<lower=1> n_kinds;
  array[n_kinds] int<lower=0> gap;  // 0 at the start of a series
  array[n_kinds] int class_now;  // of sigma
  array[n_kinds] int class_before;
  vector[n_kinds] kind_rows;

  // The block is the largest grouping that holds whole series. The shared columns are b, other
  // groupings' effects, the sampled coefficients and y.
  array[n_groups] int<lower=0, upper=1> in_block;
  int<lower=1> n_levels;
  int<lower=0> n_effects;
  int<lower=0> n_fixed;
  int<lower=n_fixed> n_integrated;
  int<lower=0> n_sampled;
  array[n_sampled] int sampled;  // their places in theta
  vector[n_sampled] anchor;  // a rough estimate of them, already taken out of y
  int<lower=1> n_columns;
  vector[n_columns * n_columns] prior_products;

  // The sparse table that gives the shared columns' cross-products, then each level's own.
  int<lower=1> n_products;
  int<lower=0> n_entries;
  vector[n_entries] entries;
  array[n_entries] int entry_columns;
  array[n_products + 1] int row_starts;
  real constant;
{% endblock %}

{% block transformed_data %}

  int width = n_effects + n_columns;
  int last = n_integrated + 1;
  matrix[n_sigmas, n_theta] to_sigma = to_matrix(sigma_design, n_sigmas, n_theta);
  matrix[rows(sd_offset), n_theta] to_sd = to_matrix(sd_design, rows(sd_offset), n_theta);
{% endblock %}

{% block theta_position %}warp_jacobian(head(position, n_theta), warped, knee, shift){% endblock %}

{% block model %}

  vector[n_sigmas] sigma = sigma_offset + to_sigma * theta;
  if (sigma_is_logged) sigma = exp(sigma);
  if (!(min(sigma) > 0)) reject("sigma must be above zero");

  // A whitened row is `now` times the row, plus `before` times the one before it.
  vector[n_kinds] rho;
  for (k in 1:n_kinds) rho[k] = gap[k] > 0 ? pow(theta[phi_place], gap[k]) : 0;
  vector[n_kinds] stretch = inv_sqrt(1 - square(rho));
  vector[n_kinds] now = stretch ./ sigma[class_now];
  vector[n_kinds] before = -rho .* stretch ./ sigma[class_before];
  target += constant + dot_product(kind_rows, log(now));
  vector[n_products] products = csr_matrix_times_vector(
      n_products, 3 * n_kinds, entries, entry_columns, row_starts,
      append_row(square(now), append_row(now .* before, square(before))));

  // own[a] has, for each level, effect a's products with the level's effects and the shared columns.
  matrix[n_columns, n_columns] S
      = to_matrix(head(products, n_columns * n_columns) + prior_products, n_columns, n_columns);
  array[n_effects] matrix[n_levels, width] own;
  for (a in 1:n_effects) {
    int start = n_columns * n_columns + (a - 1) * n_levels * width;
    own[a] = to_matrix(segment(products, start + 1, n_levels * width), n_levels, width);
  }

  // Each group's precision is added to its effects' products.
  int n_used = 0;
  int n_in_block = 0;
  int n_in_shared = n_fixed;
  for (g in 1:n_groups) {
    int K = group_effects[g];
    int J = group_levels[g];
    matrix[K, K] cholesky
        = diag_matrix(segment(sd_offset, n_used + 1, K) + to_sd[(n_used + 1):(n_used + K)] * theta);
    n_used += K;
    if (n_pairs[g] > 0) {
      cholesky *= correlation_factor_lp(segment(position, first_pair[g], n_pairs[g]), K, lkj_eta[g]);
    }
    matrix[K, K] precision = chol2inv(cholesky);
    target += -J * sum(log(diagonal(cholesky)));
    for (a in 1:K) for (b in 1:K) {
      if (in_block[g]) {
        if (b == a || (b > a && n_pairs[g] > 0)) own[n_in_block + a, :, n_in_block + b] += precision[a, b];
      } else {
        for (level in 1:J) {
          S[n_in_shared + (a - 1) * J + level, n_in_shared + (b - 1) * J + level] += precision[a, b];
        }
      }
    }
    if (in_block[g]) n_in_block += K; else n_in_shared += K * J;
  }

  // Integrate out the block's effects: one step of a Cholesky factoring each, in all levels at once.
  for (a in 1:n_effects) {
    vector[n_levels] scale = inv_sqrt(own[a, :, a]);
    matrix[n_levels, width - a] rest = diag_pre_multiply(scale, own[a, :, (a + 1):width]);
    target += sum(log(scale));
    for (b in (a + 1):n_effects) {
      own[b, :, b:width] -= diag_pre_multiply(rest[:, b - a], rest[:, (b - a):(width - a)]);
    }
    S -= crossprod(rest[:, (n_effects - a + 1):(width - a)]);
  }

  // Put the residual in the place of the sampled columns and y. The Cholesky factor's diagonal then
  // holds the determinant, and last the residual sum of squares, plus one in case that is zero.
  vector[n_sampled + 1] to_residual = append_row(anchor - theta[sampled], 1);
  row_vector[n_columns] with_residual = to_residual' * S[last:n_columns];
  S[last, 1:last] = with_residual[1:last];
  S[last, last] = with_residual[last:n_columns] * to_residual + 1;
  vector[last] pivots
      = diagonal(cholesky_decompose(symmetrize_from_lower_tri(block(S, 1, 1, last, last))));
  target += -sum(log(head(pivots, n_integrated))) - 0.5 * (square(pivots[last]) - 1);
{% endblock %}
