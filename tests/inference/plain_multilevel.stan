// y ~ x + (x|subject) with nothing integrated out, written apart from the package's templates.
data {
  int N;
  int J;
  vector[N] y;
  vector[N] x;
  array[N] int subject;
}
parameters {
  vector[6 + 2 * J] position;
}
model {
  vector[3] scales = exp(position[3:5]);  // sigma, then the two sds
  real rho = tanh(position[6]);
  vector[J] z1 = segment(position, 7, J);
  vector[J] z2 = segment(position, 7 + J, J);
  vector[J] intercepts = position[1] + scales[2] * z1;
  vector[J] slopes = position[2] + scales[3] * (rho * z1 + sqrt(1 - rho ^ 2) * z2);
  target += normal_lpdf(position[1:2] | 0, 5);
  target += -sum(scales) + sum(position[3:5]);  // exponential(1), and the Jacobian
  target += 2 * log1m(rho ^ 2);  // LKJ(2), and the Jacobian
  target += normal_lpdf(position[7:] | 0, 1);
  target += normal_lpdf(y | intercepts[subject] + slopes[subject] .* x, scales[1]);
}
