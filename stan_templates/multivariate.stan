{% extends "skeleton.stan" %}
{# The derivation is in stanwrap/engines/multivariate/__init__.py. #}
{% block description %}
// Repeated measures with a learnt covariance, for each subject's q cell means:
//
//     means ~ multi_normal(X b, T[group])     T[group] ~ inv_wishart(nu, nu D)
//
// D is diagonal in orthonormal contrasts, with one sd for each term. T is integrated out here, and
// drawn afterwards. Subjects have been rotated into a few rows with the same cross-products.
// "Gaps" are the unknown parts of empty cells, and of cells with few trials.
{% endblock %}

{% block functions %}

  // The sds are known more closely when nu is large. Scaling by that removes the funnel.
  vector widen_jacobian(vector x, array[] int scales, data vector dims, int log_df, int q,
                        array[] int n_subjects) {
    real nu = q - 1 + exp(6 * inv_logit(x[log_df]));
    vector[rows(dims)] width = sqrt((inv(size(n_subjects) * nu) + inv(sum(n_subjects))) ./ (2 * dims));
    vector[rows(x)] widened = x;
    widened[scales] = x[scales] .* width;
    jacobian += sum(log(width));
    return widened;
  }
{% endblock %}

{% block data %}

  // The covariance's prior. Indices are places in theta.
  int<lower=1> q;
  matrix[q, q] contrasts;
  array[q] int contrast_scale;
  int log_df;
  int<lower=1> n_scales;
  array[n_scales] int scales;
  vector[n_scales] scale_dims;

  // The rows, group by group, with their cells side by side. X is sparse.
  int<lower=1> n_between;
  array[n_between] int<lower=0> n_subjects;
  array[n_between] int<lower=0> n_rows;
  int<lower=0> n_coefficients;
  array[n_coefficients] int coefficients;
  vector[n_coefficients] anchor;  // a rough estimate of them, already taken out of y
  vector[sum(n_rows) * q] y;
  int<lower=0> n_entries;
  vector[n_entries] x_entries;
  array[n_entries] int x_columns;
  array[sum(n_rows) * q + 1] int x_starts;

  // Some gaps are the diagonal of a triangle that stands for many rows: chi variables.
  int<lower=0> n_gaps;
  array[n_gaps] int gap_places;
  vector[n_gaps] gap_spread;
  vector[n_gaps] gap_precision;
  int<lower=0> n_chis;
  array[n_chis] int chis;
  vector[n_chis] chi_df;
  real constant;
{% endblock %}

{% block theta_position %}widen_jacobian(head(position, n_theta), scales, scale_dims, log_df, q, n_subjects){% endblock %}

{% block model %}

  vector[rows(y)] residuals = y;
  if (n_entries > 0) {
    residuals -= csr_matrix_times_vector(rows(y), n_coefficients, x_entries, x_columns, x_starts,
                                         theta[coefficients] - anchor);
  }
  if (n_gaps > 0) {
    vector[n_gaps] gaps = tail(position, n_gaps);
    if (n_chis > 0) {
      vector[n_chis] log_chis = gaps[chis] ./ sqrt(2 * chi_df);
      gaps[chis] = sqrt(chi_df) .* exp(log_chis);
      target += dot_product(chi_df, log_chis);
    }
    gaps .*= gap_spread;
    target += -0.5 * dot_product(gap_precision, square(gaps));
    residuals[gap_places] = residuals[gap_places] - gaps;
  }

  real nu = q - 1 + exp(theta[log_df]);
  vector[q] psi = nu * square(theta[contrast_scale]);
  matrix[q, sum(n_rows)] rotated = contrasts * to_matrix(residuals, q, sum(n_rows));
  int first = 1;
  target += constant + n_between * (0.5 * nu * sum(log(psi)) - lmgamma(q, 0.5 * nu));
  for (g in 1:n_between) {
    if (n_rows[g] == 0) {
      target += lmgamma(q, 0.5 * nu) - 0.5 * nu * sum(log(psi));
      continue;
    }
    matrix[q, q] scale = add_diag(tcrossprod(block(rotated, 1, first, q, n_rows[g])), psi);
    real df = nu + n_subjects[g];
    target += lmgamma(q, 0.5 * df) - df * sum(log(diagonal(cholesky_decompose(scale))));
    first += n_rows[g];
  }
{% endblock %}
