{% extends "skeleton.stan" %}
{# The derivation is in stanwrap/engines/integrated/__init__.py. #}
{% block description %}
// A linear model with normal errors:
//
//     y ~ normal(X b + Z u, sigma)     b ~ normal(m, s)     u[level] ~ multi_normal(0, Sigma)
//
// The coefficients with normal priors, b, and the group effects, u, are integrated out here, and
// drawn afterwards from their exact conditional distribution. For a lognormal outcome, y is its log.
//
// The largest grouping is the block. Each of its levels has been rotated into a few "slots", rows
// that carry the level's effects and have covariance V = R Sigma R' + sigma^2 I, and a remainder
// of plain noise. Levels with the same R are one "pattern". All else enters through S, the weighted
// cross-products of the shared columns: b, other groupings' effects, sampled coefficients and y.
{% endblock %}

{% block functions %}

{% include "correlations.stan" %}

{% include "sd_transform.stan" %}

  // Where entry (i, j) of a symmetric matrix is in its lower triangle, taken row by row.
  int packed(int i, int j) {
    return i >= j ? (i * (i - 1)) %/% 2 + j : (j * (j - 1)) %/% 2 + i;
  }

  // Inverts every pattern's V at once, by sweeping, and adds their determinants to the target.
  // `entries` and the result hold one entry of the triangle for all patterns, then the next.
  vector precisions_lp(vector entries, int n_slots, data vector pattern_sizes) {
    int n = rows(pattern_sizes);
    int n_entries = rows(entries) %/% n;
    array[n_entries] vector[n] V;
    vector[rows(entries)] result;
    for (e in 1:n_entries) V[e] = segment(entries, (e - 1) * n + 1, n);
    for (k in 1:n_slots) {
      vector[n] reciprocal = inv(V[packed(k, k)]);
      target += 0.5 * dot_product(pattern_sizes, log(reciprocal));
      for (back in 1:n_slots) {
        int i = n_slots + 1 - back;  // upwards, so that column k is still unscaled above row i
        if (i == k) continue;
        vector[n] scaled = V[packed(i, k)] .* reciprocal;
        for (j in 1:i) if (j != k) V[packed(i, j)] -= scaled .* V[packed(j, k)];
        V[packed(i, k)] = scaled;
      }
      V[packed(k, k)] = -reciprocal;
    }
    for (e in 1:n_entries) result[((e - 1) * n + 1):(e * n)] = -V[e];
    return result;
  }
{% endblock %}

{% block data %}

  // sigma, once for each class of rows, and the groups' sds, as linear functions of theta.
  int<lower=1> n_sigmas;
  vector[n_sigmas] sigma_offset;
  vector[n_sigmas * n_theta] sigma_design;
  int<lower=0, upper=1> sigma_is_logged;
  vector[n_sigmas] residual_df;  // each class's rows of plain noise
  vector[sum(group_effects)] sd_offset;
  vector[sum(group_effects) * n_theta] sd_design;
  int<lower=0> n_warped;
  array[n_warped] int warped;  // the sds' places in theta
  vector[n_warped] knee;
  vector[n_warped] shift;

  // The block. V is linear in (1, sigma^2, the entries of Sigma).
  array[n_groups] int<lower=0, upper=1> in_block;
  int<lower=0> n_slots;
  int<lower=0> n_slot_pairs;
  int<lower=1> n_patterns;
  vector[n_patterns] pattern_sizes;
  int<lower=2> n_variances;
  vector[n_slot_pairs * n_patterns * n_variances] variance_entries;

  // The shared columns. S is linear in (1, sigma^-2, the entries of V^-1).
  int<lower=0> n_fixed;
  int<lower=n_fixed> n_integrated;  // b, then other groupings' effects
  int<lower=0> n_sampled;
  array[n_sampled] int sampled;  // their places in theta
  vector[n_sampled] anchor;  // a rough estimate of them, already taken out of y
  vector[choose(n_integrated + n_sampled + 2, 2)
         * (1 + n_sigmas + n_slot_pairs * n_patterns)] product_entries;
  real constant;
{% endblock %}

{% block transformed_data %}

  int n_columns = n_integrated + n_sampled + 1;
  int n_block = n_slot_pairs * n_patterns;
  int most_effects = n_groups > 0 ? max(group_effects) : 0;
  matrix[n_sigmas, n_theta] to_sigma = to_matrix(sigma_design, n_sigmas, n_theta);
  matrix[rows(sd_offset), n_theta] to_sd = to_matrix(sd_design, rows(sd_offset), n_theta);
  matrix[n_block, n_variances] to_V = to_matrix(variance_entries, n_block, n_variances);
  matrix[choose(n_columns + 1, 2), 1 + n_sigmas + n_block] to_S
      = to_matrix(product_entries, choose(n_columns + 1, 2), 1 + n_sigmas + n_block);
  array[n_columns * n_columns] int unpack;
  for (i in 1:n_columns) for (j in 1:n_columns) unpack[(j - 1) * n_columns + i] = packed(i, j);
{% endblock %}

{% block theta_position %}warp_jacobian(head(position, n_theta), warped, knee, shift){% endblock %}

{% block model %}

  vector[n_sigmas] sigma = sigma_offset + to_sigma * theta;
  if (sigma_is_logged) sigma = exp(sigma);
  if (!(min(sigma) > 0)) reject("sigma must be above zero");
  target += constant - dot_product(residual_df, log(sigma));

  // Each group's covariance goes into V if it is in the block, and else, inverted, into S.
  vector[n_variances] variances;
  variances[1] = 1;
  variances[2:(n_sigmas + 1)] = square(sigma);
  array[n_groups] matrix[most_effects, most_effects] precision;
  if (n_groups > 0) {
    vector[rows(sd_offset)] sds = sd_offset + to_sd * theta;
    int n_used = 0;
    int n_filled = n_sigmas + 1;
    for (g in 1:n_groups) {
      int K = group_effects[g];
      vector[K] tau = segment(sds, n_used + 1, K);
      n_used += K;
      if (in_block[g] && n_pairs[g] == 0) {
        variances[(n_filled + 1):(n_filled + K)] = square(tau);
        n_filled += K;
        continue;
      }
      matrix[K, K] cholesky = diag_matrix(tau);
      if (n_pairs[g] > 0) {
        cholesky *= correlation_factor_lp(
          segment(position, first_pair[g], n_pairs[g]), K, lkj_eta[g]);
      }
      if (in_block[g]) {
        variances[(n_filled + 1):(n_filled + K * K)] = to_vector(cholesky * cholesky');
        n_filled += K * K;
      } else {
        precision[g, 1:K, 1:K] = inverse(cholesky * cholesky');
        target += -group_levels[g] * sum(log(diagonal(cholesky)));
      }
    }
  }

  vector[cols(to_S)] weights;
  weights[1] = 1;
  weights[2:(n_sigmas + 1)] = inv_square(sigma);
  if (n_slots > 0) weights[(n_sigmas + 2):] = precisions_lp(to_V * variances, n_slots, pattern_sizes);
  vector[rows(to_S)] triangle = to_S * weights;
  int n_before = n_fixed;
  for (g in 1:n_groups) {
    if (in_block[g]) continue;
    int J = group_levels[g];
    for (a in 1:group_effects[g]) for (b in 1:a) for (level in 1:J) {
      triangle[packed(n_before + (a - 1) * J + level, n_before + (b - 1) * J + level)] += precision[g, a, b];
    }
    n_before += group_effects[g] * J;
  }

  // Put the residual, y minus the sampled coefficients' part, in the place of their columns. Then
  // the Cholesky factor's diagonal holds the determinant, and last the residual sum of squares,
  // plus a one that keeps the matrix positive definite when the fit is perfect.
  matrix[n_columns, n_columns] S = to_matrix(triangle[unpack], n_columns, n_columns);
  int last = n_integrated + 1;
  if (n_sampled > 0) {
    vector[n_sampled + 1] to_residual = append_row(anchor - theta[sampled], 1);
    vector[n_columns] with_residual = S[:, last:n_columns] * to_residual;
    for (i in 1:n_integrated) {
      S[i, last] = with_residual[i];
      S[last, i] = with_residual[i];
    }
    S[last, last] = dot_product(with_residual[last:n_columns], to_residual);
  }
  S[last, last] += 1;
  vector[last] pivots = diagonal(cholesky_decompose(block(S, 1, 1, last, last)));
  target += -sum(log(head(pivots, n_integrated))) - 0.5 * (square(pivots[last]) - 1);
{% endblock %}
