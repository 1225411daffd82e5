{% extends "skeleton.stan" %}
{# The derivation is in stanwrap/engines/multivariate/__init__.py. #}
{% block description %}
// Repeated measures with a learnt covariance, for each subject's q cell means:
//
//     means ~ multi_normal(X b, T[group])     T[group] ~ inv_wishart(nu[group], psi[group])
//
// T is integrated out here, and drawn afterwards. Subjects have been rotated into a few rows with
// the same cross-products.
// "Gaps" are the unknown parts of empty cells, and of cells with few trials.
{% endblock %}

{% block data %}

  int<lower=1> q;
  int<lower=1> n_between;
  vector[n_between] nu;
  array[n_between] matrix[q, q] psi;
  matrix[n_theta, n_theta] mixing;  // the Cholesky factor of the parameters' rough correlations

  // The rows, group by group, with their cells side by side. X is sparse.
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

{% block theta_position %}(mixing * head(position, n_theta)){% endblock %}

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

  matrix[q, sum(n_rows)] by_row = to_matrix(residuals, q, sum(n_rows));
  int first = 1;
  target += constant;
  for (g in 1:n_between) {
    matrix[q, q] scale = psi[g];
    if (n_rows[g] > 0) scale += tcrossprod(block(by_row, 1, first, q, n_rows[g]));
    target += -(nu[g] + n_subjects[g]) * sum(log(diagonal(cholesky_decompose(scale))));
    first += n_rows[g];
  }
{% endblock %}
