  // Puts the groups' sds on a scale that is logarithmic for large ones and linear for small ones.
  // On it their posterior is near normal, even where the data cannot tell them from zero.
  vector warp_jacobian(vector x, array[] int which, data vector knee, data vector shift) {
    vector[rows(x)] warped = x;
    for (k in 1:size(which)) {
      real h = knee[k] * log1p_exp(x[which[k]] + shift[k]);
      warped[which[k]] = h + log1m_exp(-2 * h) - log(2);
      jacobian += log(knee[k] / tanh(h)) + log_inv_logit(x[which[k]] + shift[k]);
    }
    return warped;
  }
