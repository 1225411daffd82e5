{# stanwrap/families/wiener.py has the equations. #}
{% extends "joint.stan" %}
{% set uses = ["vector response", "vector unit", "vector lapse_window", "vector hasty_window",
               "vector guess_density", "array[] int by_cell", "array[] int first_row"] %}
{% block family %}A Wiener diffusion likelihood of times and responses, with a share of lapses.{% endblock %}

{% block family_functions %}

  // A guess comes at any time within a window, or one time in ten beyond it.
  real window_density(real y, real window) {
    return 0.9 / window * fmin(1, window / y) ^ 10;
  }

  real window_survival(real y, real window) {
    return y <= window ? 1 - 0.9 * y / window : 0.1 * (window / y) ^ 9;
  }

  // The chance that a path from w, with drift v, is still between 0 and 1 at time u.
  real still_deciding(real u, real v, real w) {
    if (u < 2e-4) return 1;
    real total = 0;
    int k = 1;
    while (k <= 200 && 0.5 * square((k - 1) * pi()) * u < 30 + abs(v)) {
      real rate = 0.5 * (square(v) + square(k * pi()));
      real ends = exp(-v * w - rate * u) + (k % 2 ? 1 : -1) * exp(v * (1 - w) - rate * u);
      total += k * pi() * sin(k * pi() * w) * ends / rate;
      k += 1;
    }
    return fmin(fmax(total, 0), 1);
  }
{% endblock %}

{% block family_data %}
  vector[n_all_cells] response;  // 1 for the upper boundary
  vector[n_all_cells] unit;  // of y, in a second
  vector[n_all_cells] lapse_window;
  vector[n_all_cells] hasty_window;
{% endblock %}

{% block family_transformed_data %}
  array[n_y] int by_cell = sort_indices_asc(cell);
  array[n_cells + 1] int first_row = rep_array(0, n_cells + 1);  // of each cell, in by_cell
  first_row[1] = 1;
  for (i in 1:n_y) first_row[cell[i] + 1] += 1;
  first_row = cumulative_sum(first_row);
  vector[n_y] guess_density;  // of the time, and of either response
  for (i in 1:n_y) {
    guess_density[i] = (0.85 * window_density(y[i], hasty_window[cell[i]])
                        + 0.15 * window_density(y[i], lapse_window[cell[i]])) / 2;
  }
{% endblock %}

{% block likelihood %}
    vector[n_boundary] boundary = inverse_link(eta_boundary, link_boundary);
    vector[n_ndt] ndt = inverse_link(eta_ndt, link_ndt);
    vector[n_bias] bias = inverse_link(eta_bias, link_bias);
    vector[n_lapse] lapse = inverse_link(eta_lapse, link_lapse);
    if (min(boundary) <= 0 || min(bias) <= 0 || max(bias) >= 1 || min(lapse) < 0 || max(lapse) >= 1) {
      reject("boundary must be above zero, and bias and lapse between 0 and 1");
    }
    vector[n_lapse] log_attending = log1m(lapse);
    array[3] vector[n_bias] sine;
    for (k in 1:3) sine[k] = k * pi() * sin(k * pi() * bias);

    real total = 0;
    for (c in 1:n_cells) {
      // As a path that ends at 0, between 0 and 1: it starts at w, has drift v, and takes time u.
      int b = row_bias[c];
      real a = boundary[row_boundary[c]];
      real w = response[c] == 1 ? 1 - bias[b] : bias[b];
      real v = (1 - 2 * response[c]) * eta_drift[row_drift[c]] * a;
      real pace = inv(unit[c] * square(a));
      real u_at_zero = -pace * ndt[row_ndt[c]];
      real share = lapse[row_lapse[c]];
      real level = log(pace) + log_attending[row_lapse[c]] - v * w;
      real decay = -0.5 * square(v);

      real early_level = level - 0.5 * log(2 * pi());
      real early_lead = -0.5 * square(w);
      real weight_below = w - 2;
      real weight_above = w + 2;
      real rate_below = fma(2, w, -2);
      real rate_above = fma(-2, w, -2);
      real late_decay = decay - 0.5 * square(pi());
      real sine_2 = response[c] == 1 ? -sine[2, b] : sine[2, b];

      for (place in first_row[c]:(first_row[c + 1] - 1)) {
        int i = by_cell[place];
        real u = fma(pace, y[i], u_at_zero);
        real by_lapse = share * guess_density[i];
        real log_density;
        if (u <= 0) {
          log_density = log(by_lapse);
        } else {
          real exponent;
          real series;
          if (u < 0.25) {
            real r = inv(u);
            exponent = fma(early_lead, r, fma(decay, u, fma(-1.5, log(u), early_level)));
            series = fma(weight_below, exp(rate_below * r), fma(weight_above, exp(rate_above * r), w));
          } else {
            exponent = fma(late_decay, u, level);
            series = fma(sine_2, exp(-14.804406601634037 * u),  // 1.5 pi^2, and 4 pi^2
                         fma(sine[3, b], exp(-39.47841760435743 * u), sine[1, b]));
          }
          log_density = by_lapse > 0 ? log(fma(exp(exponent), series, by_lapse)) : exponent + log(series);
        }
        total = fma(weight[i], log_density, total);
      }
    }
    return total;
{% endblock %}

{% block log_survival %}
      real a = inverse_link(eta_boundary[row_boundary[c]], link_boundary);
      real share = inverse_link(eta_lapse[row_lapse[c]], link_lapse);
      real deciding = still_deciding(
          (time - inverse_link(eta_ndt[row_ndt[c]], link_ndt)) / (unit[c] * square(a)),
          a * eta_drift[row_drift[c]],
          inverse_link(eta_bias[row_bias[c]], link_bias));
      real lapsing = 0.85 * window_survival(time, hasty_window[c])
                     + 0.15 * window_survival(time, lapse_window[c]);
      log_survival = log((1 - share) * deciding + share * lapsing);
{% endblock %}
